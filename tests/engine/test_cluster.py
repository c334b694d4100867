"""These tests run work on a real Ray cluster, whose nodes are all on the loopback interface."""

import os
import socket
import sys
import threading
import time

import pytest

from framegauge import FramegaugeError, grounding, quality
from framegauge.engine.cluster import ATTEMPTS, BrokenWorkerError, Cluster
from framegauge.errors import Failure

from support import videos
from support.commands import SMALL, cli, json_files, load, start, wait_until
from support.doc_examples import CONTRAST
from support.server import by_content

os.environ |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0", "RAY_AUTH_MODE": "disabled"}
ray = pytest.importorskip("ray")


def assert_same(found, expected):
    """Assert that two JSON values are equal, apart from the last digits, which depend on the number of threads."""
    if isinstance(expected, dict | list):
        assert len(found) == len(expected)
        for key in expected if isinstance(expected, dict) else range(len(expected)):
            assert_same(found[key], expected[key])
    else:
        assert found == (pytest.approx(expected, abs=2e-6) if isinstance(expected, float) else expected)


def test_an_address_where_nothing_listens_is_refused(model, out):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(FramegaugeError, match=f"Cannot use Ray at {address}: .*refused"):
            quality.Scorer(metrics=["motion_amplitude"], device="cpu").score_folders(model, out, ray=address)


@pytest.fixture(scope="class")
def nodes():
    from ray.cluster_utils import Cluster as Nodes

    small = {"object_store_memory": 100 * 2**20}
    cluster = Nodes(initialize_head=True, head_node_args={"num_cpus": 0, "include_dashboard": False, **small})
    cluster.spare = [cluster.add_node(num_cpus=1, num_gpus=gpus, **small) for gpus in (2, 0)]
    ray.init(cluster.address, log_to_driver=False)
    yield cluster
    ray.shutdown()
    cluster.shutdown()


class TestOnTwoNodes:
    def test_there_is_one_worker_per_gpu_or_one_per_node_on_the_cpu(self, nodes):
        class Work:
            def load(self):
                self.loads = getattr(self, "loads", 0) + 1

            def __call__(self, task):
                time.sleep(0.2)
                return os.environ.get("CUDA_VISIBLE_DEVICES"), self.loads

        results = {result for _, result in Cluster(nodes.address).map(Work(), range(40), 40)}
        assert results == {("0", 1), ("1", 1)}
        assert Cluster(nodes.address, "cpu")._shares(ray) == [{"num_cpus": 1, "num_gpus": 0}] * 2

    def test_a_worker_whose_engine_died_is_replaced_and_takes_no_more_tasks(self, nodes, tmp_path):
        class Work:
            def load(self):
                self.is_dead = False

            def __call__(self, task):
                if task == 3 and not (tmp_path / "died").exists():
                    (tmp_path / "died").touch()
                    self.is_dead = True
                if self.is_dead:
                    raise BrokenWorkerError("the engine is dead")
                return [task]

        assert dict(Cluster(nodes.address, "cpu").map(Work(), range(16), 16)) == {task: [task] for task in range(16)}

    def test_a_task_that_kills_its_worker_is_tried_a_bounded_number_of_times(self, nodes, tmp_path):
        class Work:
            def load(self):
                pass

            def __call__(self, task):
                if task == "poison":
                    with (tmp_path / "tries").open("a") as file:
                        file.write("x")
                    os._exit(1)
                return [task]

        results = dict(Cluster(nodes.address, "cpu").map(Work(), ["poison", "a", "b"], 3))
        assert results == {"poison": Failure(f"its Ray worker was lost {ATTEMPTS} times"), "a": ["a"], "b": ["b"]}
        assert (tmp_path / "tries").read_text() == "x" * ATTEMPTS

    def test_a_checkpoint_that_workers_cannot_load_stops_the_run(self, nodes, model, out, tmp_path):
        (tmp_path / "amt.pth").write_text("Not found")
        options = {"checkpoints": quality.Checkpoints(amt=tmp_path / "amt.pth"), "device": "cpu"}
        with pytest.raises(FramegaugeError, match="Cannot load"):
            quality.Scorer(metrics=["motion_smoothness"], **options).score_folders(model, out, ray=nodes.address)

    def test_a_custom_metric_runs_on_the_workers(self, nodes, model, tmp_path, monkeypatch):
        monkeypatch.setattr(sys, "path", list(sys.path))
        (tmp_path / "my_divisor.py").write_text("def divisor():\n    return 255\n")
        lazy_property = "\n    @cached_property\n    def divisor(self):\n        return my_divisor.divisor()\n"
        source = "from functools import cached_property\nimport my_divisor\n" + CONTRAST.replace("255", "self.divisor")
        (tmp_path / "mine.py").write_text(source + lazy_property)
        scorer = quality.Scorer(metrics=f"{tmp_path / 'mine.py'}:Contrast", device="cpu")
        [result] = scorer.score_folders(model, tmp_path / "spread", ray=nodes.address)
        scorer.score_folders(model, tmp_path / "alone")
        assert not result.failed and json_files(tmp_path / "spread") == json_files(tmp_path / "alone")

    @pytest.mark.slow
    def test_grounding_gives_the_same_files_with_and_without_ray(self, nodes, model, tiny_clip, tiny_qwen, tmp_path):
        settings = {
            "encoder": grounding.Encoder(tiny_clip, device="cpu"),
            "model": grounding.Model("transformers", tiny_qwen, max_tokens=4, device="cpu"),
        }
        without_ray = grounding.run(model, tmp_path / "alone", **settings)
        with_ray = grounding.run(model, tmp_path / "spread", ray=nodes.address, **settings)
        assert (with_ray.selection.indices, with_ray.predictions.failed) == (without_ray.selection.indices, {})
        assert load(tmp_path / "spread/predictions.details.json") == load(tmp_path / "alone/predictions.details.json")

    @pytest.mark.slow
    def test_a_node_killed_mid_run_changes_nothing(self, nodes, tmp_path, checkpoints, server, caplog):
        model = videos.model_folder(tmp_path / "model", count=12, frames=24)
        prompts = videos.prompts_file(tmp_path / "prompts.csv", 12)
        judge = quality.Judge(server.url, concurrency=2)
        scorer = quality.Scorer(checkpoints=checkpoints, judge=judge, width=96, height=64, device="cpu")
        server.answer = lambda body: time.sleep(0.05) or by_content(body)

        def kill():
            wait_until(lambda: len(server.requests) > 3)
            nodes.remove_node(nodes.spare.pop(), allow_graceful=False)

        killer = threading.Thread(target=kill)
        killer.start()
        [result] = scorer.score_folders(model, tmp_path / "spread", prompts, ray=nodes.address)
        killer.join()
        assert "A Ray worker was lost" in caplog.text
        assert (result.failed, len(server.requests), server.most_at_once) == ({}, 36, 2)
        scorer.score_folders(model, tmp_path / "alone", prompts)
        assert_same(json_files(tmp_path / "spread"), json_files(tmp_path / "alone"))


@pytest.mark.slow
def test_the_ray_flag_without_an_address_starts_ray_on_this_machine(model, tmp_path):
    command = "quality", "score", model, "--metrics", "motion_amplitude", *SMALL
    process = start(*command, "--ray", "--out", tmp_path / "spread")
    _, errors = process.communicate(timeout=300)
    assert process.returncode == 0, errors
    cli(*command, "--out", tmp_path / "alone")
    assert_same(json_files(tmp_path / "spread"), json_files(tmp_path / "alone"))
