"""Cases of Hugging Face's collection whose pinned values their own tolerance keeps from agreeing with the oracle."""

from tests.known import Excepted

EXCEPTIONS = [
    Excepted(
        "uint8_axis0_per_channel_subnormal_scale_no_zero_point_vec4_gpu_gap",
        "error",
        "as a float32 its scale of 1e-40 is 71362 steps of 2^-149, so twice that is exactly 142724 steps; it pins "
        "2e-40, which is 142725, with a tolerance of 0",
    ),
    Excepted(
        "onnx17_half_affine_stages_scalar(_broadcast)?",
        "error",
        "it pins what three float16 roundings give, which the derived bound allows, with a tolerance of 2e-6 that "
        "the exact result misses by 3e-5",
    ),
]
