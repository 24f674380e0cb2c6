"""Make a Q8_0 GGUF from a SmolLM-family model folder.

conda-forge's llama.cpp comes without its converter, which would also need PyTorch.
This one covers a single family, and needs only `gguf` and `numpy`.

usage: convert_model.py FOLDER OUTPUT.gguf
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

Weights = NDArray[np.float32]
Json = dict[str, Any]


def read_json(path: Path) -> Json:
    document: Json = json.loads(path.read_text(encoding="utf-8"))
    return document


def read_weights(path: Path) -> Iterator[tuple[str, Weights]]:
    """Yield a safetensors file's tensors: a length, a JSON index, then raw data."""
    with path.open("rb") as file:
        index = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        index.pop("__metadata__", None)
        data_start = file.tell()
        for name, entry in index.items():
            if entry["dtype"] != "BF16":
                sys.exit(f"{name} is {entry['dtype']}, not BF16; use a ready GGUF instead")
            first, end = entry["data_offsets"]
            file.seek(data_start + first)
            halves = np.frombuffer(file.read(end - first), dtype="<u2")
            # A bfloat16 is the upper half of a float32.
            widened = np.left_shift(halves, 16, dtype=np.uint32)
            yield name, widened.view(np.float32).reshape(entry["shape"])


def interleave_halves(weights: Weights, heads: int) -> Weights:
    """Reorder each head's rows for llama.cpp, which rotates neighbours rather than halves."""
    rows = np.arange(len(weights)).reshape(heads, 2, -1)
    return weights[rows.transpose(0, 2, 1).ravel()]


def add_shape(writer: gguf.GGUFWriter, config: Json) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_rope_freq_base(float(config["rope_theta"]))


def add_tokenizer(writer: gguf.GGUFWriter, folder: Path, config: Json) -> None:
    tokenizer = read_json(folder / "tokenizer.json")
    by_id = {number: token for token, number in tokenizer["model"]["vocab"].items()}
    kinds = [gguf.TokenType.NORMAL] * len(by_id)
    for added in tokenizer["added_tokens"]:
        if added["special"]:
            kinds[added["id"]] = gguf.TokenType.CONTROL
    merges = tokenizer["model"]["merges"]

    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([by_id[number] for number in range(len(by_id))])
    writer.add_token_types(kinds)
    writer.add_token_merges([" ".join(pair) if isinstance(pair, list) else pair for pair in merges])
    writer.add_add_bos_token(False)
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_chat_template(read_json(folder / "tokenizer_config.json")["chat_template"])


def add_tensors(writer: gguf.GGUFWriter, folder: Path, config: Json) -> None:
    layers = config["num_hidden_layers"]
    renames = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    eight_bit = gguf.GGMLQuantizationType.Q8_0
    for count, (name, weights) in enumerate(read_weights(folder / "model.safetensors"), 1):
        print(f"\r  tensor {count}", end="", file=sys.stderr, flush=True)
        target = renames.get_name(name, try_suffixes=[".weight"])
        if target is None:
            sys.exit(f"\n{name} has no place in a Llama model; use a ready GGUF instead")
        if ".q_proj." in name:
            weights = interleave_halves(weights, config["num_attention_heads"])
        elif ".k_proj." in name:
            weights = interleave_halves(weights, config["num_key_value_heads"])
        if weights.ndim > 1:
            writer.add_tensor(target, gguf.quantize(weights, eight_bit), raw_dtype=eight_bit)
        else:
            writer.add_tensor(target, weights)
    print(file=sys.stderr)


def main(folder: Path, output: Path) -> None:
    config = read_json(folder / "config.json")
    if config.get("model_type") != "llama":
        sys.exit(f"{folder} is not a SmolLM-family model; use a ready GGUF instead")
    writer = gguf.GGUFWriter(output, "llama")
    add_shape(writer, config)
    add_tokenizer(writer, folder, config)
    add_tensors(writer, folder, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
