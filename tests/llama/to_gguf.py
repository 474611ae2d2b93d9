"""Downloads a SmolLM2 model from Hugging Face and writes it as an f16 GGUF file for llama.cpp.

Usage: to_gguf.py MODEL OUTPUT
"""

import json
import sys
from pathlib import Path

import gguf
import huggingface_hub
import numpy
import safetensors

name, output = sys.argv[1:]


def download(file: str) -> bytes:
    return Path(huggingface_hub.hf_hub_download(name, file)).read_bytes()


config = json.loads(download("config.json"))
heads, key_heads = config["num_attention_heads"], config["num_key_value_heads"]
writer = gguf.GGUFWriter(output, "llama")
writer.add_context_length(config["max_position_embeddings"])
writer.add_embedding_length(config["hidden_size"])
writer.add_block_count(config["num_hidden_layers"])
writer.add_feed_forward_length(config["intermediate_size"])
writer.add_head_count(heads)
writer.add_head_count_kv(key_heads)
writer.add_rope_freq_base(config["rope_theta"])
writer.add_layer_norm_rms_eps(config["rms_norm_eps"])

tokenizer = json.loads(download("tokenizer.json"))
vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
tokens = sorted(vocabulary, key=vocabulary.get)
special = {token["content"] for token in tokenizer["added_tokens"]}
kinds = gguf.TokenType
writer.add_tokenizer_model("gpt2")
writer.add_tokenizer_pre("smollm")
writer.add_token_list(tokens)
writer.add_token_types([kinds.CONTROL if token in special else kinds.NORMAL for token in tokens])
writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in merges])
writer.add_bos_token_id(config["bos_token_id"])
writer.add_eos_token_id(config["eos_token_id"])
writer.add_add_bos_token(False)
writer.add_chat_template(json.loads(download("tokenizer_config.json"))["chat_template"])

names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
for key, tensor in safetensors.deserialize(download("model.safetensors")):
    assert tensor["dtype"] == "BF16", f"{key} is {tensor['dtype']}"
    # NumPy has no bfloat16, which is the upper half of a float32.
    halves = numpy.frombuffer(tensor["data"], numpy.uint16).reshape(tensor["shape"])
    weights = (halves.astype(numpy.uint32) << 16).view(numpy.float32)
    # llama.cpp rotates neighbouring rows of a head, where these weights pair its two halves.
    rotated = {"q_proj": heads, "k_proj": key_heads}.get(key.split(".")[-2])
    if rotated:
        paired = weights.reshape(rotated, 2, -1, weights.shape[1]).swapaxes(1, 2)
        weights = paired.reshape(weights.shape)
    weights = weights.astype(numpy.float16) if weights.ndim > 1 else weights
    writer.add_tensor(names.get_name(key, try_suffixes=(".weight",)), weights)

writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
