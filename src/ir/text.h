// The IR as text, and back.
//
//   array @x f32[?, 3]
//   array @y f32[?]
//   scalar $n i32
//   function (%1:i32) {
//     %2:f32 = load @x, %1, 0:i32
//     %7:f32 = loop $n, 1:u1, %2 (%4:i32, %5:f32) {
//       %6:f32 = mul %5, 0.5:f32
//       yield 1:u1, %6
//     }
//     %8:u1 = lt %7, 1:f32
//     %9:f32 = if %8 {
//       yield %7
//     } else {
//       yield -inf:f32
//     }
//     %10:f32 = local #4
//     store @y, %1, %9
//   }
//
// `#4` is an op's index, and `span #16 #1` has a tile's size.
// The other leaves read `extent(@x, 0):i32`, `stride(@x, 0):i32`,
// `forever:i32`, `worker:i64` and `lane:i64`. An array may be followed by `strided`, `large`,
// `format r8_unorm`, `gradient @NAME` or `tangent @NAME` (it is that array's), and `overlaps
// @NAME`. A message is declared as `message print "x = " f32 "\n"`. Value names are any word, and
// `;` starts a comment. An array or a scalar whose name is no word has it in quotes: `@"a b"`.

#pragma once

#include "ir/kernel.h"

#define WORD_ENDS " \t\r\n,:;=()[]{}\"#"

void print_declarations(Text *text, const Kernel *kernel);
void print_function(Text *text, const Function *function);

// The same, with a comment beside one instruction.
void print_marked_function(Text *text, const Function *function, Value marked, const char *mark);

extern const char *const message_kind_names[MESSAGE_WARNING + 1];

// Reads declarations and one function, into a new kernel. Unwinds on a syntax error.
Function *parse_ir(Arena *arena, const char *text);
