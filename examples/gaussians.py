"""Fits an image with 2-D Gaussians: gaussians.py [PICTURE [IMAGE [ROUNDS]]]

Each pixel is the weighted mean of the colours of the Gaussians near it. Their places, sizes, angles
and colours all follow the gradient of the error. Without an IMAGE, it draws a landscape to fit.
"""

import sys

import numpy as np
from adam import Adam
from PIL import Image, ImageDraw, ImageOps
from tqdm import trange

import adjoin as aj

aj.init(aj.cpu)

SIZE, COUNT = 192, 500
REACH = 16.0  # the squared distance, in deviations, past which a Gaussian has no weight

centre = aj.Vector.field(2, float, COUNT, needs_grad=True)
form = aj.Vector.field(3, float, COUNT, needs_grad=True)  # two logarithms of widths, and an angle
colour = aj.Vector.field(3, float, COUNT, needs_grad=True)
axes = aj.Matrix.field(2, 2, float, COUNT, needs_grad=True)
target = aj.Vector.field(3, float, (SIZE, SIZE))
image = aj.Vector.field(3, float, (SIZE, SIZE), needs_grad=True)
loss = aj.field(float, (), needs_grad=True)


@aj.kernel
def compute_loss():
    for g in form:
        narrowness = aj.Matrix([[aj.exp(-form[g].x), 0], [0, aj.exp(-form[g].y)]])
        axes[g] = narrowness @ aj.math.rotation2d(form[g].z)
    for i, j in image:
        paint, weight = aj.Vector([0.0, 0.0, 0.0]), 1e-4
        for g in range(COUNT):
            distance = (axes[g] @ (aj.Vector([i, j]) - centre[g])).norm_sqr()
            if distance < REACH:
                share = aj.exp(-distance / 2) - aj.exp(-REACH / 2)
                paint += share * colour[g]
                weight += share
        image[i, j] = paint / weight
    for i, j in image:
        loss[None] += (image[i, j] - target[i, j]).norm_sqr() / (3 * SIZE * SIZE)


def landscape() -> Image.Image:
    """A sunset over hills, with a boat on a lake."""
    sky = np.linspace((40, 50, 120), (255, 170, 90), 520)
    column = np.vstack([sky, sky[:23:-2] * (0.6, 0.7, 1)]).astype(np.uint8)
    picture = Image.fromarray(column[:, None]).resize((768, 768))
    pen = ImageDraw.Draw(picture)
    pen.circle((500, 300), 90, "#fff2b8")
    for base, swing, phase, shade in [(400, 70, 1, "#7a4a7d"), (470, 40, 4, "#3b2d5a")]:
        u = np.arange(769)
        ridge = base + swing * np.sin(u / 95 + phase) + 14 * np.sin(u / 31)
        pen.polygon([(0, 530), *zip(u, ridge), (768, 530)], shade)
    pen.polygon([(150, 670), (330, 670), (295, 710), (185, 710)], "#1c1630")
    pen.polygon([(245, 470), (245, 660), (160, 660)], "#fdf6ec")
    pen.polygon([(255, 520), (255, 660), (320, 660)], "#e4572e")
    return picture


def train(rounds: int, picture: Image.Image) -> list[float]:
    pixels = np.asarray(ImageOps.fit(picture.convert("RGB"), (SIZE, SIZE))) / 255
    target.from_numpy(pixels)
    places = np.random.default_rng(0).uniform(0, SIZE, (COUNT, 2))
    centre.from_numpy(places)
    colour.from_numpy(pixels[*places.astype(int).T])
    width = np.log(0.6 * SIZE / COUNT**0.5)
    form.fill([width, width, 0])
    optimisers, losses = [Adam(centre, 0.6), Adam(form, 0.05), Adam(colour, 0.02)], []
    for done in (bar := trange(rounds, desc="fitting the image")):
        with aj.ad.Tape(loss):
            compute_loss()
        for optimiser in optimisers:
            optimiser.step(1 - done / rounds)
        losses.append(loss[None])
        bar.set_postfix(psnr=f"{-10 * np.log10(losses[-1]):.1f} dB", refresh=False)
    return losses


def draw(path: str) -> None:
    """The image, the Gaussians at one deviation, and their fit."""
    shapes = Image.new("RGB", (4 * SIZE, 4 * SIZE), "#bbb")
    turn = np.linspace(0, 2 * np.pi, 32)
    for place, matrix, shade in zip(centre.to_numpy(), axes.to_numpy(), colour.to_numpy()):
        outline = place + np.linalg.solve(matrix, [np.cos(turn), np.sin(turn)]).T
        fill = tuple(int(255 * part) for part in shade.clip(0, 1))
        ImageDraw.Draw(shapes).polygon((4 * outline[:, ::-1]).ravel().tolist(), fill)
    panels = [255 * target.to_numpy(), shapes.reduce(4), 255 * image.to_numpy().clip(0, 1)]
    Image.fromarray(np.hstack(panels).astype(np.uint8)).save(path)


if __name__ == "__main__":
    rounds = int(sys.argv[3]) if len(sys.argv) > 3 else 400
    train(rounds, Image.open(sys.argv[2]) if len(sys.argv) > 2 else landscape())
    draw(sys.argv[1] if len(sys.argv) > 1 else "gaussians.png")
