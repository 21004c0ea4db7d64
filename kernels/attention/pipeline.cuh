// How Hopper's blocks are fed. A block stays on its multiprocessor and draws one job after another.
// The warps of its last warpgroup only move tiles, and give their registers to the others.
#pragma once

#include "attention/forward.cuh"
#include "attention/warpgroup.cuh"

namespace nd {

template <class Call>
constexpr int hopper_dim = (Call::widest + 63) / 64 * 64;

ND_INLINE uint32 shared_start() { return ptx::shared_address(dynamic_shared()); }

// STAGES buffers that are filled and emptied in turn; use `n` has buffer `n % STAGES`. Their gates
// lie at OFFSET in shared memory. Whole warps call these functions, and each arrives once.
template <int OFFSET, int STAGES>
struct Ring {
  static constexpr int end = OFFSET + 16 * STAGES;

  ND_INLINE static uint32 filled(uint32 n) { return shared_start() + OFFSET + n % STAGES * 16; }
  ND_INLINE static uint32 emptied(uint32 n) { return filled(n) + 8; }

  ND_INLINE static void make(int writers, int readers) {
    ND_UNROLL (n, STAGES) ptx::make_gate(filled(n), writers), ptx::make_gate(emptied(n), readers);
  }

  ND_INLINE static void await_room(uint32 n) { ptx::wait_at(emptied(n), ~(n / STAGES) & 1); }
  ND_INLINE static void await_contents(uint32 n) { ptx::wait_at(filled(n), n / STAGES & 1); }
  ND_INLINE static void publish(uint32 n) { ptx::arrive_as_warp(filled(n)); }
  ND_INLINE static void release(uint32 n) { ptx::arrive_as_warp(emptied(n)); }
};

// The jobs of a launch, by their tickets. Each block links those that it drew, so that it can do
// the spoilt ones again at its end, when the general kernel may have the shared memory.
struct Tickets {
  struct Link {
    int previous, is_spoilt;
  };

  uint32* counter;  // zero before and after
  Link* links;

  // For a whole warp. After the last of `count` it gives -1, which each block must draw once.
  ND_INLINE int draw(uint32 count) const {
    uint32 ticket = 0;
    if (lane_id() == 0) ticket = atomicInc(counter, count + gridDim.x - 1);
    ticket = __shfl_sync(kWholeWarp, ticket, 0);
    return ticket < count ? int(ticket) : -1;
  }

  template <class Call>
  ND_INLINE static Share share(const Call& call, uint32 ticket) {
    return {ticket / uint32(call.splits), ticket % uint32(call.splits)};
  }
};

// The ring through which one warp tells the others of each job.
template <class Block, int OFFSET>
struct Jobs : Ring<OFFSET, 4> {
  struct Job {
    Block block;
    int ticket, previous;  // the ticket is -1 when no job is left
  };

  struct Board {
    Job jobs[4];
    int has_spoilt;
  };

  static constexpr int start = Ring<OFFSET, 4>::end, end = start + sizeof(Board);

  ND_INLINE static Board& board() { return *reinterpret_cast<Board*>(dynamic_shared() + start); }
  ND_INLINE static Job& at(uint32 n) { return board().jobs[n % 4]; }
  ND_INLINE static void open(int readers) { Jobs::make(1, readers), board().has_spoilt = false; }

  ND_INLINE static const Job& await(uint32 n) { return Jobs::await_contents(n), at(n); }

  // Draws job `n` and announces it, and returns whether there is one. `describe(share, block)`
  // tells whether a ticket's has any rows.
  template <class Call, class Describe>
  ND_INLINE static bool draw(uint32 n, const Call& call, Tickets tickets, Describe describe) {
    Jobs::await_room(n);
    int ticket;
    while ((ticket = tickets.draw(uint32(call.tiles) * uint32(call.splits))) >= 0) {
      Block block;
      const bool has_rows = describe(tickets.share(call, ticket), block);
      if (lane_id() == 0) at(n).block = block;
      if (has_rows) break;
    }
    if (lane_id() == 0) {
      at(n).previous = n ? at(n - 1).ticket : -1, at(n).ticket = ticket;
      if (ticket >= 0) tickets.links[ticket] = {at(n).previous, false};
    }
    Jobs::publish(n);
    return ticket >= 0;
  }

  // For a whole warp, whose lanes say what they have `found`.
  ND_INLINE static void note_spoilt(uint32 n, Tickets tickets, bool found) {
    if (!__ballot_sync(kWholeWarp, found)) return;
    tickets.links[at(n).ticket].is_spoilt = board().has_spoilt = true;
  }

  // For all the warps that have not ended, once job `n` has told them that none is left.
  template <class Call, class Redo>
  ND_INLINE static void redo_spoilt(uint32 n, const Call& call, Tickets tickets, Redo redo) {
    __syncthreads();
    if (!call.may_redo || !board().has_spoilt) return;
#pragma unroll 1
    for (int ticket = at(n).previous; ticket >= 0; ticket = tickets.links[ticket].previous) {
      if (tickets.links[ticket].is_spoilt) redo(tickets.share(call, ticket));
    }
  }
};

// One head of an array, from which a warp fetches tiles. Its rows have ELEMENTS, and the map has
// `extent` of them. With a PAGE it is `k` or `v` in a paged cache.
template <class Call, int ELEMENTS, int PAGE = 0>
struct Source {
  const Call& call;
  const ptx::TensorMap& map;
  const Heads<const typename Call::T>& x;
  int sequence, head, extent;

  ND_INLINE int start() const { return Call::is_ragged ? sequence : 0; }
  ND_INLINE int outer() const { return Call::is_ragged ? 0 : sequence; }

  ND_INLINE void prefetch(int first) const {
    if (!ptx::is_elected()) return;
    ND_UNROLL (p, (ELEMENTS + 63) / 64)
      ptx::prefetch_box(map, p * 64, start() + first, head, outer());
  }

  // The rows from `first` on, with zeros before `begin` and from `end` on. The gate must get an
  // arrival afterwards. The copy engine knows only where the array ends, so it cannot fetch a tile
  // that another edge crosses. The warp copies that itself.
  template <int ROWS, int DIM>
  ND_INLINE void fetch(SharedTile<ROWS, DIM> tile, uint32 gate, int first, int end,
                       int begin = 0) const {
    constexpr int box = common_factor(ROWS, PAGE);
    const bool is_whole = first + ROWS <= end || (!PAGE && first < end && start() + end == extent);
    if (!is_whole || box % 8 || (begin && first < begin)) return copy(tile, first, end, begin);
    if constexpr (PAGE) {
      if (ptx::is_elected()) ptx::expect_bytes(gate, tile.bytes);
      if (lane_id() >= ROWS / box) return;
      const uint32 key = first + lane_id() * box, page = call.page_of(sequence, key);
      const uint32 target = tile.address + lane_id() * box * 128;
      ND_UNROLL (p, tile.panels)
        ptx::start_box(target + p * tile.panel_bytes, map, gate, p * 64, key % PAGE, head, page);
    } else if (ptx::is_elected()) {
      ptx::expect_bytes(gate, tile.bytes);
      ND_UNROLL (p, tile.panels) {
        const uint32 target = tile.address + p * tile.panel_bytes;
        ptx::start_box(target, map, gate, p * 64, start() + first, head, outer());
      }
    }
  }

  template <int ROWS, int DIM>
  ND_INLINE void copy(SharedTile<ROWS, DIM> tile, int first, int end, int begin) const {
    const auto rows = HeadRows<ELEMENTS>(x, sequence, head).kept();
#pragma unroll 1
    for (int done = 0; done < ROWS; done += 4) {
      const int lane = ptx::thread_anew() % 32, row = done + lane / 8, chunk = lane % 8;
      const bool is_present = first + row < end && first + row >= begin;
      const char* source = ptx::advanced(rows.data, first + row, rows.stride);
      if constexpr (PAGE) {
        if (is_present)
          source = reinterpret_cast<const char*>(call.paged_row(x, sequence, head, first + row));
      }
      ND_UNROLL (p, tile.panels) {
        const bool is_inside = p < ELEMENTS / 64 || p * 64 + chunk * 8 < ELEMENTS;
        ptx::start_copy(tile.chunk_at(row, chunk) + p * tile.panel_bytes,
                        source + chunk * 16 + p * 128, is_present && is_inside);
      }
    }
    ptx::finish_copies(), ptx::publish_copies();
  }
};

}  // namespace nd
