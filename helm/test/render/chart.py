"""Renders the chart."""

import json
import subprocess
from pathlib import Path
from typing import Any

import yaml

Object = dict[str, Any]

CHART = Path(__file__).parents[2] / "weft"
OPTIONS = Path(__file__).parents[1] / "options"
VALUES = {
    "default": CHART / "values.yaml",
    "replicas": CHART / "values-replicated.yaml",
    **{path.stem: path for path in sorted(OPTIONS.glob("*.yaml"))},
}
ROLES = ["gateway", "discovery", "config", "user", "queue", "admin"]


def helm(command: list[str], values: str, changes: Object) -> subprocess.CompletedProcess[str]:
    arguments = [str(CHART), "--namespace", "mesh", "--values", str(VALUES[values]), "--values", "-"]
    return subprocess.run(
        ["helm", *command, *arguments], input=json.dumps(changes), capture_output=True, text=True
    )


class Release:
    """What `helm template` gives for one of VALUES, with some changes."""

    def __init__(self, values: str, changes: Object | None = None) -> None:
        result = helm(["template", "weft"], values, changes or {})
        assert result.returncode == 0, result.stderr
        self.text = result.stdout
        self.objects: list[Object] = [found for found in yaml.safe_load_all(self.text) if found]

    def all(self, *kinds: str) -> list[Object]:
        return [found for found in self.objects if found["kind"] in kinds]

    def one(self, kind: str, name: str) -> Object:
        [found] = [found for found in self.all(kind) if found["metadata"]["name"] == name]
        return found

    def servers(self) -> dict[str, Object]:
        """The templates of the long-lived pods, by component."""
        templates = [found["spec"]["template"] for found in self.all("Deployment", "StatefulSet")]
        assert templates
        return {pod["metadata"]["labels"]["app.kubernetes.io/component"]: pod for pod in templates}

    def tasks(self) -> list[Object]:
        return [job["spec"]["template"] for job in self.all("Job")] + self.all("Pod")

    def settings(self, pod: Object) -> str:
        [volume] = [volume for volume in pod["spec"]["volumes"] if volume["name"] == "settings"]
        return str(self.one("ConfigMap", volume["configMap"]["name"])["data"]["weft.yaml"])

    def selected(self, selector: Object) -> list[str]:
        """The components of the pods that these labels select. Hooks and tests count as `task`."""
        pods = [*self.servers().items(), *(("task", pod) for pod in self.tasks())]
        return [name for name, pod in pods if selector.items() <= pod["metadata"]["labels"].items()]
