// ScatterElements along the last axis. A workgroup takes one row, and finds the last of duplicate indices in
// its own memory, so that every tensor is read once.
// For each element of the row, `winners` holds the last update that points to it, counted from 1, or 0 for none.
var<workgroup> winners: array<atomic<u32>, {{ longest }}>;

fn run(thread: u32, local: u32) {
  let row = thread / WORKGROUP_SIZE;
  // A spare workgroup gets an empty row, because it may not return before a barrier.
  let length = select(0u, p.length, thread < p.threads);
  for (var i = local; i < length; i += WORKGROUP_SIZE) { atomicStore(&winners[i], 0u); }
  workgroupBarrier();
  for (var k = local; k < select(0u, p.count, length > 0u); k += WORKGROUP_SIZE) {
    // Indices are in range, so the low word is enough.
    let index = bitcast<i32>(bits_indices(row * p.count + k){% if indices.itemsize == 8 %}.x{% endif %});
    atomicMax(&winners[select(index, index + i32(length), index < 0)], k + 1u);
  }
  workgroupBarrier();
  for (var i = local; i < length; i += WORKGROUP_SIZE) {
    let winner = atomicLoad(&winners[i]);
    let at = row * length + i;
    if winner == 0u { put_y(at, bits_x(at)); } else { put_y(at, bits_updates(row * p.count + winner - 1u)); }
  }
}
