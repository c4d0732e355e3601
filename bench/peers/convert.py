"""Saves ResNet-18 or MiniLM as a .pt2 file, or with litert-torch as a .tflite file."""

import sys

import torch
import transformers


class FirstOutput(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, **inputs: torch.Tensor) -> torch.Tensor:
        return self.model(**inputs)[0]


name, path = sys.argv[1:]
if name == "ResNet-18":
    model = transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-18")
    example = {"pixel_values": torch.zeros(1, 3, 224, 224)}
else:
    model = transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    names = "input_ids", "attention_mask", "token_type_ids"
    example = {each: torch.ones(1, 128, dtype=torch.int64) for each in names}
module = FirstOutput(model).eval()
if path.endswith(".pt2"):
    torch.export.save(torch.export.export(module, (), example), path)
else:
    import litert_torch

    litert_torch.convert(module, sample_kwargs=example).export(path)
