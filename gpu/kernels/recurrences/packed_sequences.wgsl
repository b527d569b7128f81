// The first token of a sequence. One past the last sequence, it is the count of all tokens.
fn first_token(sequence: u32) -> u32 {
  return {{ "u32(get_offsets(sequence))" if offsets is defined else "sequence * p.length" }};
}
