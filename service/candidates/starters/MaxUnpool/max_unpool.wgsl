// MaxUnpool in three passes, so that of duplicate indices the last wins on every device.
struct Params { inputs: u32, outputs: u32, pooled_plane: u32, plane: u32 }
@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> x: array<f32>;
// An int64 is two words, the low one first.
@group(0) @binding(2) var<storage, read> indices: array<u32>;
// For each output, 1 more than the last input position that points to it.
@group(0) @binding(3) var<storage, read_write> winners: array<atomic<u32>>;
@group(0) @binding(4) var<storage, read_write> y: array<f32>;

struct Place {
  @builtin(global_invocation_id) id: vec3<u32>,
  @builtin(num_workgroups) groups: vec3<u32>,
}
fn flat_index(place: Place) -> u32 { return place.id.y * place.groups.x * 64u + place.id.x; }

@compute @workgroup_size(64)
fn clear(place: Place) {
  let i = flat_index(place);
  if i < p.outputs { atomicStore(&winners[i], 0u); }
}

@compute @workgroup_size(64)
fn claim(place: Place) {
  let i = flat_index(place);
  if i >= p.inputs { return; }
  let index = indices[2u * i];
  let is_inside = indices[2u * i + 1u] == 0u && index < p.outputs;
  if is_inside { atomicMax(&winners[index], i + 1u); }
}

@compute @workgroup_size(64)
fn fetch(place: Place) {
  let i = flat_index(place);
  if i >= p.outputs { return; }
  let winner = atomicLoad(&winners[i]);
  if winner == 0u { y[i] = 0.0; } else { y[i] = x[winner - 1u]; }
}
