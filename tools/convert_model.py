"""Writes a Hugging Face checkpoint of SmolLM2 as GGUF, without torch."""

import json
from pathlib import Path

import gguf
import numpy as np
import safetensors
from numpy.typing import NDArray

FILES = ["config.json", "tokenizer.json", "model.safetensors"]
Weights = NDArray[np.float32]


def convert(source: Path, target: Path) -> None:
    config = json.loads((source / "config.json").read_bytes())
    writer = gguf.GGUFWriter(target, "llama")
    _describe_model(writer, config)
    _describe_tokenizer(writer, config, source / "tokenizer.json")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    stored = (source / "model.safetensors").read_bytes()
    for name, tensor in sorted(safetensors.deserialize(stored)):  # type: ignore[no-untyped-call]
        weights = widen(tensor["data"]).reshape(tensor["shape"])
        if count := heads.get(name.split(".")[-2]):
            weights = interleave(weights, count)
        writer.add_tensor(f"{names[name.removesuffix('.weight')]}.weight", weights)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def widen(bfloat16: bytes) -> Weights:
    """numpy has no bfloat16, which is the upper half of a float32."""
    return (np.frombuffer(bfloat16, "<u2").astype(np.uint32) << 16).view(np.float32)


def interleave(weights: Weights, heads: int) -> Weights:
    """Rotary embeddings pair a head's two halves in the checkpoint, and neighbouring rows in llama.cpp."""
    return weights.reshape(heads, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)


def _describe_model(writer: gguf.GGUFWriter, config: dict[str, int]) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_vocab_size(config["vocab_size"])


def _describe_tokenizer(writer: gguf.GGUFWriter, config: dict[str, int], file: Path) -> None:
    tokenizer = json.loads(file.read_bytes())
    ids: dict[str, int] = tokenizer["model"]["vocab"]
    special = {token["id"] for token in tokenizer["added_tokens"] if token["special"]}
    kinds = [gguf.TokenType.CONTROL if n in special else gguf.TokenType.NORMAL for n in range(len(ids))]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(ids, key=ids.__getitem__))
    writer.add_token_types(kinds)
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_pad_token_id(config["pad_token_id"])
    writer.add_add_bos_token(False)
