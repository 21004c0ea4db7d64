// One block that runs a list of small operations, with a barrier after each.
//
// An opcode chooses one of the generated steps. Their arguments follow one another in the script.
#pragma once

#include "fusion/reduce.cuh"
#include "fusion/walk.cuh"

namespace nd {

// All of it is the kernel's argument, so it needs no copy to the device.
struct Script {
  uint8 opcodes[512];  // ended by a zero
  alignas(16) char arguments[32240];
};

// Runs a step over all its elements. An elementwise step's arguments end before the reduced side
// of its geometry, which nothing reads.
template <class Step>
ND_INLINE void interpret(const char* arguments) {
  const Step& step = *reinterpret_cast<const Step*>(arguments);
  const int span = decltype(Step::Walker::kept)::span;
  for (int block = 0; block * span < step.geometry.kept.packs; ++block) step.run(block);
}

}  // namespace nd
