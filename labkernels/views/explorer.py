"""The explorer: one widget for every experiment, built from its declaration."""

import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import ipywidgets as widgets
import pandas as pd
import plotly.graph_objects as go
from IPython.display import display

from labkernels.errors import InvalidSetting, LabError
from labkernels.experiments import Experiment, Knob, Measurement, measurement, sources
from labkernels.experiments.parts import Settings
from labkernels.experiments.point import Point, key_of
from labkernels.experiments.sources import Source
from labkernels.views import scenes, source, timing_chart
from labkernels.views.background import LatestOnly
from labkernels.views.live_figure import LiveFigure
from labkernels.views.output import Chart, note, someone_is_watching

_LABELS = {"description_width": "115px"}
_POINTS_PER_STEP = 4  # of a sweep: how long a moved knob may have to wait


def explore(
    experiment: Experiment, x: str | None = None, gpu: str | None = None, **knobs: object
) -> "Explorer | Chart":
    """Knobs, a live chart along the knob `x`, and the source. In a batch run, the whole sweep as a plain chart."""
    x = x or experiment.all_knobs[min(1, len(experiment.knobs))].name
    if someone_is_watching():
        return Explorer(experiment, x, gpu, knobs)
    return scenes.chart(experiment, x, gpu, None, **knobs)


class Explorer:
    """`knobs` holds the controls by name, `data` the points seen so far, and `measurement` the current one."""

    def __init__(self, experiment: Experiment, x: str, gpu: str | None, knobs: dict[str, object]) -> None:
        self.experiment = experiment
        self.measurement: Measurement | None = None
        self._point: Point | None = None
        self._seen: dict[Source, dict[str, Measurement]] = defaultdict(dict)
        self._background = LatestOnly()
        self._drawing = threading.RLock()

        offered = sources.available(experiment)
        chosen = sources.pick(experiment, offered, gpu)
        settings = experiment.settings(knobs, chosen.device)
        self.knobs = {knob.name: _control(knob, settings[knob.name]) for knob in experiment.all_knobs}
        axes = [experiment.knob(x)] if x == "variant" else experiment.knobs
        self.x_axis = _menu("x axis", [(knob.title, knob.name) for knob in axes], experiment.knob(x).name)
        self.source = _menu("numbers", [(s.menu_label, s) for s in offered], chosen)
        self.rival = _menu("compare with", [("nothing", None), *self.source.options], None)
        self.sweep_button = widgets.Button(description="Sweep", tooltip="Every variant, along the x axis")
        self.clear_button = widgets.Button(description="Clear", tooltip="Forget the points so far")
        self.progress = widgets.IntProgress(layout={"visibility": "hidden"})
        self.message, self.launches, self.listing = widgets.HTML(), widgets.HTML(), widgets.HTML()

        self._figure: LiveFigure | None = None
        # The first point is timed here, so that the cell ends with a chart and can be interrupted.
        if pending := self._show_current():
            list(self._timing([pending]))
        self.widget = self._assemble()

        for control in [*self.knobs.values(), self.x_axis, self.source, self.rival]:
            control.observe(self._on_change, "value")
        self.sweep_button.on_click(self._on_sweep)
        self.clear_button.on_click(self._on_clear)

    @property
    def settings(self) -> Settings:
        return {name: control.value for name, control in self.knobs.items()}

    @property
    def figure(self) -> go.FigureWidget:
        assert self._figure
        return self._figure.widget

    @property
    def data(self) -> pd.DataFrame:
        with self._drawing:
            return measurement.frame(m for seen in self._seen.values() for m in seen.values())

    def wait(self) -> None:
        """Return once the GPU has caught up with the knobs."""
        self._background.wait()

    def _ipython_display_(self) -> None:
        display(self.widget)

    def _assemble(self) -> widgets.Widget:
        def row(*children: widgets.Widget) -> widgets.Box:
            return widgets.Box(children, layout={"flex_flow": "row wrap", "align_items": "center"})

        useful = [c for c in [*self.knobs.values(), self.x_axis, self.source] if len(c.options) > 1]
        if len(self.source.options) > 1:
            useful.append(self.rival)
        code = widgets.Accordion([self.listing])
        code.set_title(0, "Source")
        code.selected_index = None
        buttons = row(self.sweep_button, self.clear_button, self.progress)
        return widgets.VBox([row(*useful), buttons, self.message, self.figure, self.launches, code])

    def _on_change(self, _change: object = None) -> None:
        pending = self._show_current()
        self._background.submit(self._timing([pending]) if pending else None)

    def _on_sweep(self, _button: object) -> None:
        try:
            across = sorted({"variant", self.x_axis.value})
            self._background.submit(
                self._timing(self.experiment.points(self.source.value.device, across, **self.settings))
            )
        except Exception as error:
            self._report(error)

    def _on_clear(self, _button: object) -> None:
        with self._drawing:
            self._seen.clear()
            self.source.value.forget()
        self._on_change()

    def _timing(self, points: Sequence[Point]) -> Iterator[None]:
        """Runs in the background. Errors go to the panel: in a thread, nobody would see them."""
        origin, done = self.source.value, 0
        try:
            for batch in sources.batches(points, _POINTS_PER_STEP):
                self._show_progress(done, len(points))
                origin.fetch(batch)
                done += len(batch)
                with self._drawing:
                    self._seen[origin].update((key_of(m.point.settings), m) for m in origin.timed(batch))
                    if done == len(points) or origin.kind == "measured":
                        self._show_current()
                yield
        except Exception as error:
            self._report(error)
        finally:
            self._show_progress(0, 0)

    def _show_progress(self, done: int, total: int) -> None:
        self.progress.layout.visibility = "visible" if total > 1 else "hidden"
        self.progress.max, self.progress.value = max(total, 1), done

    def _show_current(self) -> Point | None:
        """Draw what is known for the knobs as they stand. Returns their point if it has yet to be timed."""
        with self._drawing:
            origin, settings = self.source.value, self.settings
            variant = self.experiment.variant(settings["variant"])
            for name, control in self.knobs.items():
                control.disabled = name in variant.ignores
            self.measurement = self._point = pending = None
            problem: Exception | None = None
            try:
                self._point = point = self.experiment.point(settings, origin.device)
                if origin.is_known(point):
                    self.measurement = self._seen[origin][key_of(point.settings)] = origin.measure(point)
                else:
                    pending = point
            except Exception as error:
                problem = error
            self._draw(origin, settings)
            if problem:
                self._report(problem)
            else:
                now = timing_chart.readout(self.measurement) if self.measurement else "Checking and timing..."
                self.message.value = note(f"{variant.summary}\n{now}".strip())
            self.launches.value = source.launch_lines(self._point, self.measurement) if self._point else ""
            if self._point:
                self.listing.value = source.listings(self._point)
            return pending

    def _report(self, error: Exception) -> None:
        kind = "" if isinstance(error, LabError) else f"{type(error).__name__}: "
        lead = "No time for this setting. " if isinstance(error, InvalidSetting) else kind
        self.message.value = note(f"{lead}{error}", problem=True)

    def _draw(self, origin: Source, settings: Settings) -> None:
        x = self.experiment.knob(self.x_axis.value)
        scene = scenes.scene(self.experiment, x, settings, origin.label, self._seen[origin])
        if self.measurement:
            scene = replace(scene, current={list(x.values).index(settings[x.name]): self.measurement})
        if self.rival.value:
            scene = replace(scene, rival=scenes.rival_line(self.experiment, x, settings, self.rival.value))
        if self._figure is None:
            self._figure = LiveFigure(scene)
        self._figure.show(scene)


def _control(knob: Knob, value: Any) -> widgets.Widget:
    if any(isinstance(option, str) for option in knob.values):
        return _menu(knob.title, list(knob.values), value)
    return widgets.SelectionSlider(
        description=knob.title, options=list(knob.values), value=value, style=_LABELS, layout={"width": "330px"}
    )


def _menu(description: str, options: list[Any], value: Any) -> widgets.Dropdown:
    return widgets.Dropdown(
        description=description, options=options, value=value, style=_LABELS, layout={"width": "330px"}
    )
