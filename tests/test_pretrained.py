import numpy as np
import pytest
import torch
from huggingface_hub import try_to_load_from_cache
from PIL import Image
from safetensors.torch import load_file

import inbook
from benchmarks import references
from inbook.text import GPT2, Tokenizer
from inbook.vision import models


def checkpoint(name):
    """Tests never download: see docs/models.md."""
    path = try_to_load_from_cache(name, "model.safetensors")
    if not isinstance(path, str):
        pytest.skip(f"needs the weights of {name}")
    return path.removesuffix("model.safetensors"), load_file(path)


def test_resnet18_logits_match_pytorch():
    folder, weights = checkpoint("timm/resnet18.a1_in1k")
    images = np.random.default_rng(0).standard_normal((2, 3, 224, 224), "float32")
    logits = models.resnet18(weights=folder).eval()(inbook.tensor(images)).detach()
    np.testing.assert_allclose(
        logits.numpy(), references.resnet(weights, torch.tensor(images)), rtol=0, atol=1e-3
    )


@pytest.mark.parametrize(
    ("name", "count"), [("resnet18", 11_689_512), ("resnet34", 21_797_672), ("resnet50", 25_557_032)]
)
def test_each_resnet_has_its_published_size_and_structure(name, count):
    model, images = getattr(models, name)().double().eval(), inbook.randn(1, 3, 33, 40).double()
    assert sum(parameter.numel() for parameter in model.parameters()) == count
    weights = {key: torch.from_dlpack(tensor) for key, tensor in model.state_dict().items()}
    wanted = references.resnet(weights, torch.from_dlpack(images))
    np.testing.assert_allclose(model(images).detach().numpy(), wanted, rtol=1e-8)


def test_a_resnet_with_zeroed_branches_still_sends_gradients_to_its_stem():
    model = models.resnet18(num_classes=3, zero_init_residual=True)
    inbook.nn.functional.cross_entropy(model(inbook.randn(2, 3, 40, 40)), inbook.tensor([0, 2])).backward()
    assert model.conv1.weight.grad.any() and not model.layer2[1].conv1.weight.grad.any()


@pytest.mark.parametrize("depth", [18, 34, 50])
def test_torchvisions_way_to_name_weights_means_the_default(depth, monkeypatch):
    def refuse(source, file):
        raise FileNotFoundError(source)

    monkeypatch.setattr(models, "model_file", refuse)
    for weights in ("DEFAULT", getattr(models, f"ResNet{depth}_Weights").DEFAULT):
        with pytest.raises(FileNotFoundError, match=rf"^timm/resnet{depth}\.a1_in1k$"):
            getattr(models, f"resnet{depth}")(weights=weights)


def test_the_weights_prepare_images_and_tensors_alike():
    prepare = models.ResNet18_Weights.DEFAULT.transforms()
    pixels = np.random.default_rng(0).integers(0, 256, (235, 300, 3), "uint8")
    wanted = (pixels[6:230, 38:262] / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    tensor = inbook.tensor(pixels).permute(2, 0, 1)
    for image in (Image.fromarray(pixels), tensor, tensor / 255):
        np.testing.assert_allclose(prepare(image).permute(1, 2, 0).numpy(), wanted, atol=1e-5)


def test_a_model_that_is_lacking_says_so():
    with pytest.raises(AttributeError, match="commonly used part"):
        models.vgg16()


def test_weights_that_cannot_be_had_are_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"folder with model\.safetensors"):
        models.resnet18(weights=tmp_path)
    with pytest.raises(ValueError, match="not offered"):
        models.resnet18(weights="IMAGENET1K_V1")


def test_gpt2_logits_and_greedy_text_match_pytorch():
    folder, weights = checkpoint("distilbert/distilgpt2")
    model, tokenizer = GPT2.from_pretrained(folder), Tokenizer.from_pretrained(folder)
    tokens = [tokenizer.encode("The gradient of a sum is the sum of the")]
    logits = model(inbook.tensor(tokens)).detach().numpy()
    np.testing.assert_allclose(logits, references.gpt2(weights, torch.tensor(tokens)), rtol=0, atol=1e-3)
    text = model.generate(inbook.tensor(tokens), 8, temperature=0).tolist()
    assert text == references.gpt2_greedy(weights, torch.tensor(tokens), 8).tolist()


@pytest.fixture
def small():
    inbook.manual_seed(0)
    return GPT2(vocab_size=11, n_positions=9, n_embd=12, n_layer=2, n_head=3)


def test_a_cache_gives_the_logits_of_the_whole_text(small):
    tokens, cache = inbook.randint(11, (2, 9)), {}
    pieces = [small(piece, cache) for piece in tokens.split([4, 1, 3, 1], 1)]
    assert inbook.allclose(inbook.cat(pieces, 1), small(tokens), atol=1e-6)


def test_sampling_from_the_top_one_is_greedy(small):
    prompt = inbook.tensor([[1, 2], [3, 4]])
    assert inbook.equal(small.generate(prompt, 8, top_k=1), small.generate(prompt, 8, temperature=0))


def test_too_long_a_text_is_refused(small):
    with pytest.raises(ValueError, match="length of 1 to 9"):
        small(inbook.zeros(1, 10, dtype=inbook.long))
    with pytest.raises(ValueError, match="at most 9 tokens"):
        small.generate(inbook.tensor([[1, 2]]), 9)


def test_the_tokenizer_gives_gpt2s_tokens_and_any_text_back():
    tokenizer = Tokenizer.from_pretrained(checkpoint("distilbert/distilgpt2")[0])
    assert tokenizer.encode("Hello world<|endoftext|>") == [15496, 995, 50256]
    for text in ("", "  naïve\n\t日本語 🙂<|endoftext|>"):
        assert tokenizer.decode(inbook.tensor(tokenizer.encode(text), dtype=inbook.long)) == text
    with pytest.raises(ValueError, match="pick a row"):
        tokenizer.decode(inbook.tensor([[15496]]))
