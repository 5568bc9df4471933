"""Fetches the small model, and writes it in the format that llama.cpp and Ollama load."""

import json
from pathlib import Path

import gguf
import numpy as np
from gguf.utility import SafetensorsLocal
from huggingface_hub import snapshot_download


def write_gguf(repository, path):
    """Convert a model of the Llama architecture with bfloat16 weights and SmolLM's tokenizer."""
    wanted = ["*.json", "merges.txt", "model.safetensors"]
    folder = Path(snapshot_download(repository, allow_patterns=wanted, ignore_patterns=["*/*"]))
    config = json.loads((folder / "config.json").read_bytes())
    unfinished = path.with_suffix(".part")
    writer = gguf.GGUFWriter(unfinished, "llama")
    _describe(writer, config)
    _add_vocabulary(writer, folder)
    _add_weights(writer, folder, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    unfinished.rename(path)


def _describe(writer, config):
    for add, key in {
        writer.add_block_count: "num_hidden_layers",
        writer.add_context_length: "max_position_embeddings",
        writer.add_embedding_length: "hidden_size",
        writer.add_feed_forward_length: "intermediate_size",
        writer.add_head_count: "num_attention_heads",
        writer.add_head_count_kv: "num_key_value_heads",
        writer.add_layer_norm_rms_eps: "rms_norm_eps",
        writer.add_rope_freq_base: "rope_theta",
    }.items():
        add(config[key])
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)


def _add_vocabulary(writer, folder):
    tokens = [token for token, _, _ in gguf.BpeVocab(folder).all_tokens()]
    added = json.loads((folder / "tokenizer.json").read_bytes())["added_tokens"]
    kinds = [gguf.TokenType.NORMAL] * len(tokens)
    for token in added:
        kinds[token["id"]] = gguf.TokenType.CONTROL
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)


def _add_weights(writer, folder, config):
    names = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    # Within a head, llama.cpp rotates neighbouring rows where transformers rotates two halves.
    pairing = np.arange(head_size).reshape(2, -1).T.ravel()
    types = gguf.GGMLQuantizationType
    for source, tensor in SafetensorsLocal(folder / "model.safetensors").tensors.items():
        name = names.get_name(source, try_suffixes=[".weight"])
        values = gguf.dequantize(np.array(tensor.mmap_bytes()), types.BF16).reshape(tensor.shape)
        if name.endswith(("attn_q.weight", "attn_k.weight")):
            values = values[(np.arange(0, len(values), head_size)[:, None] + pairing).ravel()]
        stored = types.Q8_0 if values.ndim == 2 else types.F32
        writer.add_tensor(name, gguf.quantize(values, stored), raw_dtype=stored)
