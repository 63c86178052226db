"""`check --from-ingress-nginx`: what would change if isoline took an ingress-nginx controller's place."""

import dataclasses
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import click

from isoline.api.kubernetes.core import Service
from isoline.cli.inputs import Input
from isoline.cli.main import InputError
from isoline.compile.objects import Objects
from isoline.config.compiling import compile_settings
from isoline.config.traffic_keys import TOP_KEYS, read_traffic_keys
from isoline.convert.ingress_nginx.controllers import WORKLOADS, Controller, controllers
from isoline.convert.ingress_nginx.verdicts import Outcome, verdicts
from isoline.convert.manifests import Document
from isoline.files.dump import dump
from isoline.identity import Ref, format_field
from isoline.local.output import diagnostics
from isoline.local.output.diagnostics import Diagnostic
from isoline.local.output.terminal import printable
from isoline.model.tables import Model

_COLOURS = {Outcome.SAME: "green", Outcome.DIFFERENT: "yellow", Outcome.CLOSED: "red"}


class Move:
    def __init__(self, given: Input, in_files: Sequence[Document], class_names: Sequence[str]) -> None:
        """`class_names`, if there are any, choose among several controllers."""
        self._given, self._in_files = given, in_files
        self._controller = controller = self._choose(class_names)
        service = self._manifest(controller.named("publish-service", Service.kind))
        self._values = controller.values(given.resources, service)
        self._notes = list(controller.losses(given.resources, service))
        self._ingresses: dict[Ref, tuple[Outcome, list[Diagnostic]]] = {}

        config, own, settings = self._values["config"], given.base.config, given.base.settings
        keys, problems, _ = read_traffic_keys({key: config[key] for key in config.keys() & TOP_KEYS})
        for each in problems:
            raise InputError(f"{controller.ref}: the argument for {format_field(each.field)} {each.message}")
        self.settings = dataclasses.replace(
            settings,
            contour=dataclasses.replace(settings.contour, class_names=keys.ingress_class_names),
            ingress_nginx=compile_settings(keys, controller.ref.namespace).ingress_nginx,
            external_names="enableExternalNameService" in config
            or bool(own and own.enable_external_name_service),
        )
        """Those of the input, with the values. Files too are judged as a cluster would judge them."""

    def judge(self, model: Model, objects: Objects) -> None:
        for ref, verdict in verdicts(self._controller, self._given.resources, self.settings, model):
            self._ingresses[ref] = (
                verdict.outcome,
                diagnostics.of_findings(verdict.reasons, self._given, objects),
            )

    @property
    def changes_something(self) -> bool:
        return any(outcome is not Outcome.SAME for outcome, _ in self._ingresses.values())

    def document(self) -> dict[str, Any]:
        ingresses = [
            {"object": str(ref), "outcome": outcome, "reasons": [each._asdict() for each in reasons]}
            for ref, (outcome, reasons) in self._ingresses.items()
        ]
        controller = str(self._controller.ref)
        return {
            "controller": controller,
            "ingresses": ingresses,
            "notes": self._notes,
            "values": self._values,
        }

    def others(self, found: Sequence[Diagnostic]) -> list[Diagnostic]:
        """Without the findings that `lines` has."""
        told = {each for _, reasons in self._ingresses.values() for each in reasons}
        return [each for each in found if each not in told]

    def lines(self) -> Iterator[str]:
        yield printable(f"In place of {self._controller.ref}, with these chart values:")
        yield from ("", *(f"  {printable(each)}" for each in dump([self._values]).splitlines()), "")
        for ref, (outcome, reasons) in self._ingresses.items():
            yield f"{click.style(f'{outcome:9}', fg=_COLOURS[outcome], bold=True)} {printable(str(ref))}"
            yield from (f"  {each._replace(object=None).styled()}" for each in reasons)
        yield from (printable(f"Note: {each}.") for each in self._notes)
        counts = Counter(outcome for outcome, _ in self._ingresses.values())
        yield "Ingresses: " + ", ".join(f"{counts[each]} {each}" for each in Outcome)

    def _choose(self, class_names: Sequence[str]) -> Controller:
        resources, live = self._given.resources, self._given.base.documents
        found = controllers(
            [
                *((ref.kind, json.loads(raw)) for ref, raw in live.items() if ref.kind in WORKLOADS),
                *((each["kind"], each) for each in self._in_files if each.get("kind") in WORKLOADS),
            ]
        )
        if not found:
            raise InputError(
                "no Deployment or DaemonSet runs ingress-nginx, so its settings are unknown; "
                "add the controller's manifests, which `helm get manifest` prints, or use --cluster"
            )
        classes = {each.ref: each.classes(resources) for each in found}
        chosen = [each for each in found if not class_names or {*class_names} & {*classes[each.ref]}]
        if not chosen or any(each.flags != chosen[0].flags for each in chosen):
            listed = "; ".join(f"{ref} has {', '.join(names) or 'none'}" for ref, names in classes.items())
            raise InputError(f"choose one controller by its class, with --ingress-class-name: {listed}")
        controller = chosen[0]
        if not classes[controller.ref]:
            raise InputError(
                f"no IngressClass has the controller {controller.classes_controller}; create one"
            )
        if controller.has_own_prefix:
            raise InputError(
                f"{controller.ref} has --annotations-prefix, and isoline reads only the usual one"
            )
        return controller

    def _manifest(self, ref: Ref | None) -> Document | None:
        if ref is None or ref not in self._given.resources:
            return None
        for each in reversed(self._in_files):
            metadata = each.get("metadata")
            if isinstance(metadata, dict) and ref == (
                each.get("kind"),
                metadata.get("namespace") or "default",
                metadata.get("name"),
            ):
                return each
        manifest: Document = json.loads(self._given.base.documents[ref])
        return manifest
