"""Downloads a small Llama or BERT model from Hugging Face and converts it for llama.cpp.

llama.cpp's own converter needs PyTorch, which is many times the size of the models.
"""

import argparse
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from safetensors import deserialize

Json = dict[str, Any]
Tensor = NDArray[np.float32]


@dataclass(frozen=True)
class Model:
    """The files of a model that the conversion needs."""

    config: Json
    tokenizer: Json
    tokenizer_config: Json
    weights: Path

    @property
    def is_llama(self) -> bool:
        return bool(self.config["model_type"] == "llama")

    @property
    def tokens(self) -> list[str]:
        vocabulary: dict[str, int] = self.tokenizer["model"]["vocab"]
        return sorted(vocabulary, key=vocabulary.__getitem__)


def download_model(repository: str) -> Model:
    def download_file(name: str) -> Path:
        return Path(hf_hub_download(repository, name))

    return Model(
        config=json.loads(download_file("config.json").read_bytes()),
        tokenizer=json.loads(download_file("tokenizer.json").read_bytes()),
        tokenizer_config=json.loads(download_file("tokenizer_config.json").read_bytes()),
        weights=download_file("model.safetensors"),
    )


def add_common_metadata(writer: gguf.GGUFWriter, model: Model) -> None:
    config = model.config
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])

    added_tokens = model.tokenizer["added_tokens"]
    special_ids = {token["id"] for token in added_tokens if token["special"]}
    token_ids = range(len(model.tokens))
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token_id in special_ids else gguf.TokenType.NORMAL for token_id in token_ids]
    )


def add_llama_metadata(writer: gguf.GGUFWriter, model: Model) -> None:
    config = model.config
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])

    merges = model.tokenizer["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(model.tokens)
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(model.tokenizer_config["chat_template"])


def add_bert_metadata(writer: gguf.GGUFWriter, model: Model) -> None:
    writer.add_layer_norm_eps(model.config["layer_norm_eps"])
    writer.add_causal_attention(False)
    writer.add_pooling_type(gguf.PoolingType.MEAN)
    writer.add_token_type_count(model.config["type_vocab_size"])
    writer.add_tokenizer_model("bert")
    writer.add_token_list([convert_bert_token(token) for token in model.tokens])


def convert_bert_token(token: str) -> str:
    """Converts a WordPiece token: BERT prefixes the tokens that continue a word, llama.cpp those that start one."""
    if token.startswith("[") and token.endswith("]"):
        return token
    return token[2:] if token.startswith("##") else "\u2581" + token


def read_tensors(weights: Path) -> Iterator[tuple[str, Tensor]]:
    tensors: Json = dict(deserialize(weights.read_bytes()))  # type: ignore[no-untyped-call]
    for name, raw_tensor in sorted(tensors.items()):
        if name == "embeddings.position_ids" or name.startswith("pooler."):
            continue
        if raw_tensor["dtype"] == "BF16":
            # NumPy has no bfloat16, which is the upper half of a float32.
            values = (np.frombuffer(raw_tensor["data"], "<u2").astype("<u4") << 16).view("<f4")
        else:
            values = np.frombuffer(raw_tensor["data"], "<f4")
        yield name, values.reshape(raw_tensor["shape"])


def interleave_heads(tensor: Tensor, head_count: int) -> Tensor:
    """Reorders rows for rotary embeddings: llama.cpp pairs adjacent rows of a head, Hugging Face its two halves."""
    return tensor.reshape(head_count, 2, -1, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)


def add_tensors(writer: gguf.GGUFWriter, model: Model) -> None:
    architecture = gguf.MODEL_ARCH.LLAMA if model.is_llama else gguf.MODEL_ARCH.BERT
    name_map = gguf.get_tensor_name_map(architecture, model.config["num_hidden_layers"])
    for source_name, tensor in read_tensors(model.weights):
        name = name_map.get_name(source_name, try_suffixes=(".weight", ".bias"))
        if name is None:
            raise ValueError(f"llama.cpp has no name for the tensor {source_name}")
        if source_name.endswith("q_proj.weight"):
            tensor = interleave_heads(tensor, model.config["num_attention_heads"])
        elif source_name.endswith("k_proj.weight"):
            tensor = interleave_heads(tensor, model.config["num_key_value_heads"])

        if model.is_llama and tensor.ndim == 2:
            quantization = gguf.GGMLQuantizationType.Q8_0
            writer.add_tensor(name, gguf.quantize(tensor, quantization), raw_dtype=quantization)
        else:
            writer.add_tensor(name, tensor)


def convert_model(model: Model, output: Path) -> None:
    writer = gguf.GGUFWriter(output, model.config["model_type"])
    add_common_metadata(writer, model)
    if model.is_llama:
        add_llama_metadata(writer, model)
    else:
        add_bert_metadata(writer, model)
    add_tensors(writer, model)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository", help="a Hugging Face repository, such as sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("output", type=Path, help="the GGUF file to write")
    arguments = parser.parse_args()
    convert_model(download_model(arguments.repository), arguments.output)


if __name__ == "__main__":
    main()
