"""Exports three transformers that float16 breaks: python benchmarks/model_exports.py FOLDER

It needs torch and transformers, and nothing of opverify. At opset 14 each normalisation is spelt out in several nodes.
"""

import sys
from pathlib import Path
from typing import Any

import torch
import transformers

_MODELS = {
    "t5_encoder": ("T5EncoderModel", "google-t5/t5-small"),
    "distilgpt2": ("GPT2Model", "distilbert/distilgpt2"),
    "smollm2": ("LlamaModel", "HuggingFaceTB/SmolLM2-135M-Instruct"),
}


def export(kind: str, repository: str, file: Path) -> None:
    model = getattr(transformers, kind).from_pretrained(repository, dtype=torch.float32, attn_implementation="eager")
    model.config.use_cache = False
    forward = model.forward

    def hidden_states(input_ids: Any) -> Any:
        return forward(input_ids=input_ids, attention_mask=torch.ones_like(input_ids)).last_hidden_state

    model.forward = hidden_states
    names = {"input_names": ["input_ids"], "output_names": ["last_hidden_state"]}
    torch.onnx.export(model.eval(), (torch.arange(8)[None],), file, opset_version=14, dynamo=False, **names)


if __name__ == "__main__":
    for name, (kind, repository) in _MODELS.items():
        export(kind, repository, Path(sys.argv[1], f"{name}.onnx"))
