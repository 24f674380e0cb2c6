"""Prints embeddings.json: the start of sentence-transformers' own vectors for some texts."""

import json

from sentence_transformers import SentenceTransformer

MODELS = ["all-MiniLM-L6-v2", "paraphrase-multilingual-MiniLM-L12-v2"]
TEXTS = [
    "I am allergic to peanuts.",
    "E501 in src/billing/invoice.py:42",
    "Mañana vamos al CAFÉ, ¿no?  Ça va\tbien 🐝",
    "来月東京に引っ越します",
    "Я каждый день гуляю с собакой.",
    "It is cut short, as it has over 256 tokens: " + "1 2, " * 90,
]


def starts(name):
    vectors = SentenceTransformer(name).encode(TEXTS, normalize_embeddings=True)
    return {text: [round(float(x), 5) for x in vector[:8]] for text, vector in zip(TEXTS, vectors)}


names = [f"sentence-transformers/{model}" for model in MODELS]
print(json.dumps({name: starts(name) for name in names}, ensure_ascii=False, indent=1))
