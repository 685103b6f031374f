// The lowered ops for NVIDIA's tensor cores and copy engines. Only a task that cooperates has them,
// and every lane reaches each, unless it is `copy_ahead`. No pass moves or merges one.
//
// Offsets count elements, and are i32 but for an array's. Operands in capitals are constants.
//
//   registers #count            so many values of the op's type, which start with anything
//   get #n registers            and `set #n registers, value`
//   warp                        the number of the lane's warp, in a register that the warp shares
//   pair #type a, b             two elements of that type in one integer; an f32 is rounded to it
//
//   load_matrices #first registers, COUNT, TRANSPOSES, common, offset
//                               ldmatrix: COUNT matrices of 8 lines of 16 bytes. Each lane gives a
//                               line.
//   warp_product #type sums, FIRST, left, FIRST, right, FIRST
//                               mma: 16 by 8 sums, over 32 bytes of depth, all in registers
//   begin_products              comes between `set` or `get`, and `group_product`
//   group_product #type sums, FIRST, COLUMNS, then twice: common, offset, DESCRIPTOR, TRANSPOSES
//                               wgmma: 64 by COLUMNS sums in four warps, over 32 bytes of depth. A
//                               descriptor is a u64 that lacks only the address.
//
//   copy_ahead common, offset, array, offset, is_inside
//                               cp.async: 16 aligned bytes, or zeros
//   box_map #swizzle array, then for each axis, innermost first: extent, stride, BOX
//                               a tensor map. Its operands are leaves. A stride of zero means that
//                               there is no gap after the axis before. `swizzle` is as in
//                               Arrangement.
//   send_box #adds map, common, offset, corner...
//                               what the warp has stored in common memory goes to the array, or is
//                               added to it. The corner is not negative.
//   commit #queue               ends a group of the asynchronous ops before it
//   await #queue COUNT          waits until no more than so many groups are under way
//
// A *ring* is a common array of u64, two for each of its slots. The back end gives the task one
// more thread, the *producer*, which runs ahead of the lanes. It runs only take_slot, fetch_box and
// what they need, which must not depend on anything that lanes do.
//
//   take_slot ring, BYTES       the next slot's number: for the producer once it is released, and
//                               for the lanes once BYTES have been fetched to it
//   fetch_box ring, map, common, offset, corner...
//                               for the slot last taken; zeros where the box leaves the array
//   release_slot ring           the one that has been held longest

#pragma once

enum {
    NVIDIA_WARP = 32,
    WARPGROUP = 4 * NVIDIA_WARP,
    COPY_BYTES = 16, // the unit of asynchronous copies, and their alignment
    MOST_BOX_AXES = 5,
    LONGEST_BOX_AXIS = 256,
};

typedef enum AsyncQueue { QUEUE_COPIES, QUEUE_PRODUCTS, QUEUE_SENDS } AsyncQueue;
