"""A model's file is absent only if its folder, or the hub, says so."""

import hashlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import unquote, urlsplit

import huggingface_hub
import numpy as np
import pytest
from huggingface_hub import constants

import raysst
from raysst.label.language import LanguageModel, Question
from raysst.predict.featurizer import load_pretrained
from tests import topics
from tests.predict.test_encoders import features, made
from tests.tiny import save_tiny_writer

NAME, COMMIT = "someone/tiny", "ab" * 20


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        status, headers, body = self.answer(self.server.hub, unquote(urlsplit(self.path).path))
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body * (self.command == "GET"))

    do_HEAD = do_GET

    def answer(self, hub, path):
        files = {
            file.relative_to(hub.folder).as_posix(): file.read_bytes()
            for file in hub.folder.rglob("*.*")
        }
        tags = {name: hashlib.sha1(content).hexdigest() for name, content in files.items()}
        absent = 404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": COMMIT}, b""
        if path.endswith(hub.failing):
            return hub.status, {}, b""
        if "/resolve/" in path:
            name = path.partition("/resolve/")[2].partition("/")[2]
            if name in files:
                return 200, {"X-Repo-Commit": COMMIT, "ETag": tags[name]}, files[name]
            return (404, {}, b"") if hub.kind == "mirror" else absent
        if "/tree/" not in path:
            return 200, {}, json.dumps({"id": NAME, "sha": COMMIT}).encode()
        if hub.kind == "unlisted" or not path.endswith((COMMIT, "main")):
            return absent
        listed = [{"type": "file", "path": k, "size": len(files[k]), "oid": tags[k]} for k in files]
        return 200, {}, json.dumps(listed).encode()

    def log_message(self, *_):
        pass


@pytest.fixture(params=["hub", "mirror", "unlisted"])
def hub(request, tmp_path, monkeypatch):
    """A hub on loopback. A mirror's 404 gives no reason, and the third kind lists no files."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.hub = SimpleNamespace(folder=tmp_path / "served", kind=request.param, failing=())
        address = f"http://127.0.0.1:{server.server_port}"
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(huggingface_hub.hf_api.api, "endpoint", address)
        monkeypatch.setattr("transformers.utils.hub._hf_api", huggingface_hub.HfApi(address))
        monkeypatch.setattr("huggingface_hub.utils._http.time.sleep", lambda _: None)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server.hub
        server.shutdown()


@pytest.mark.parametrize(
    ("status", "failing"),
    [
        (429, "modules.json"),
        (503, "1_Pooling/config.json"),
        (503, "config_sentence_transformers.json"),
        (429, "tokenizer_config.json"),
    ],
)
def test_a_busy_hub_is_an_error_and_no_other_recipe(status, failing, hub, tiny):
    model = made(tiny, hub.folder, "cls", default_prompt_name="query")
    hub.status, hub.failing = status, failing
    with pytest.raises(raysst.InputError, match=f"Cannot get {failing}"):
        features(NAME)
    hub.failing = ()
    recipe = load_pretrained(NAME, None, "auto", 16).featurizer.recipe
    assert (recipe.poolings, recipe.prompt) == (("cls",), model.prompts["query"])


def test_a_busy_hub_takes_no_chat_template_away(hub):
    save_tiny_writer(hub.folder, topics.WORDS, "chat")
    hub.status, hub.failing = 503, "chat_template.jinja"
    with pytest.raises(raysst.InputError, match="Cannot get chat_template"):
        LanguageModel(NAME, Question(["bread", "goal"], "", [], 12))


@pytest.mark.parametrize("bare", [False, True])
def test_a_model_that_loaded_once_loads_the_same_offline(bare, hub, tiny, monkeypatch):
    shutil.copytree(tiny, hub.folder) if bare else made(tiny, hub.folder, "cls")
    np.testing.assert_array_equal(features(NAME), features(hub.folder))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    np.testing.assert_array_equal(features(NAME), features(hub.folder))
    assert load_pretrained(NAME, None, "auto", 16).revision == COMMIT


def test_offline_a_cache_that_holds_only_the_transformer_is_refused(hub, tiny, monkeypatch):
    made(tiny, hub.folder, "cls")
    for name in ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"):
        huggingface_hub.hf_hub_download(NAME, name)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(raysst.InputError, match=r"Cannot get modules\.json"):
        features(NAME)
    assert load_pretrained(NAME, None, "mean", 16).featurizer.recipe.name == "mean"
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    for name in ("modules.json", "1_Pooling/config.json"):
        huggingface_hub.hf_hub_download(NAME, name)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert load_pretrained(NAME, None, "auto", 16).featurizer.recipe.poolings == ("cls",)


@pytest.mark.parametrize("lost", ["tokenizer.json", "tokenizer_config.json", "modules.json"])
def test_a_saved_model_that_lost_a_file_is_refused(lost, finished, tmp_path):
    (shutil.copytree(Path(finished["rst"].path, "model"), tmp_path / "model") / lost).unlink()
    with pytest.raises(raysst.InputError, match=f"lacks its {lost}"):
        raysst.load(tmp_path / "model")


def test_an_encoder_needs_its_vocabulary_in_one_form_or_the_other(tiny, tmp_path):
    folder = shutil.copytree(tiny, tmp_path / "model")
    words = json.loads((folder / "tokenizer.json").read_text())["model"]["vocab"]
    (folder / "tokenizer.json").unlink()
    with pytest.raises(raysst.InputError, match=r"lacks its tokenizer\.json"):
        features(folder)
    (folder / "vocab.txt").write_text("\n".join(sorted(words, key=words.get)))
    np.testing.assert_array_equal(features(folder), features(tiny))


def test_an_encoder_that_lost_its_pooling_is_refused(tiny, tmp_path):
    made(tiny, tmp_path, "cls")
    shutil.rmtree(tmp_path / "1_Pooling")
    with pytest.raises(raysst.InputError, match="lacks its 1_Pooling"):
        features(tmp_path)


def test_a_config_cannot_ask_for_a_kernel_from_the_hub(tiny, tmp_path):
    config = shutil.copytree(tiny, tmp_path / "model") / "config.json"
    kernel = {"attn_implementation": "someone/kernel"}
    config.write_text(json.dumps(json.loads(config.read_text()) | kernel))
    np.testing.assert_array_equal(features(config.parent), features(tiny))
