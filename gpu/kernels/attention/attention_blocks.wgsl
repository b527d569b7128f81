{# Planned by masks.py. #}
// Each invocation expands one of the compressed sparse rows of a layout into a flag for each block.
fn run(thread: u32, local: u32) {
  if thread >= p.threads { return; }
  let sparse_layout = thread / p.blocks;
  for (var column = 0u; column < p.blocks; column++) { set_kept_blocks(thread * p.blocks + column, 0u); }
  let row = sparse_layout * p.row_pitch + thread % p.blocks;
  for (var entry = get_starts(row); entry < get_starts(row + 1u); entry++) {
    let column = u32(get_columns(sparse_layout * p.column_pitch + u32(entry)));
    if column < p.blocks { set_kept_blocks(thread * p.blocks + column, 1u); }
  }
}
