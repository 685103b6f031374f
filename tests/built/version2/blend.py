"""The source of the modules here, which every release must be able to run. Never build them again.

adjoin build blend.py blend size=4 --unchecked --target spirv -o blend.spv
adjoin build blend.py blend size=4 --unchecked --target ptx:sm_75 -o blend.ptx
"""

import adjoin as aj

Grid = aj.types.NDArray[aj.f32, 2]


@aj.kernel
def blend(size: aj.template(), a: Grid, b: Grid, rows: aj.types.NDArray[aj.i32, 0]):
    n = rows[None]
    for i, j in aj.tiles((n, a.shape[1]), (size, size)):
        tile = aj.tile.load(a, (i, j), (size, size))
        aj.tile.store(b, (i, j), tile @ tile)
    print("blended", n, "rows of", b[0, 0])
