"""The three kinds of panel on the dashboard, built with Grafana's Foundation SDK."""

from collections.abc import Mapping
from string import ascii_uppercase

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.models import common as styles
from grafana_foundation_sdk.models import dashboard as models
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

SOURCE = models.DataSourceRef("prometheus", "${datasource}")


def number(
    title: str,
    about: str,
    query: str,
    unit: str = "none",
    empty: str = "Not known",
    warn_at: float | None = None,
    legend: str = "",
) -> stat.Panel:
    """The query's value now. It turns orange from `warn_at`, and is named by `legend`."""
    steps = [models.Threshold(None, "text")]
    steps += [models.Threshold(warn_at, "orange")] if warn_at else []
    text = styles.BigValueTextMode
    return (
        _panel(stat.Panel(), title, about, empty)
        .height(3)
        .span(6)
        .unit(unit)
        .with_target(prometheus.Dataquery().ref_id("A").expr(query).legend_format(legend).instant())
        .thresholds(dashboard.ThresholdsConfig().mode(models.ThresholdsMode.ABSOLUTE).steps(steps))
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .graph_mode(styles.BigValueGraphMode.NONE)
        .text_mode(text.VALUE_AND_NAME if legend else text.VALUE)
    )


def graph(
    title: str,
    about: str,
    queries: Mapping[str, str],
    unit: str = "short",
    empty: str = "No data",
    stacked: bool = False,
    colours: Mapping[str, str] | None = None,
) -> timeseries.Panel:
    """A line for each series. `queries` is keyed by legend."""
    panel = (
        _panel(timeseries.Panel(), title, about, empty)
        .height(7)
        .span(6)
        .unit(unit)
        .min(0)
        .color_scheme(dashboard.FieldColor().mode(models.FieldColorModeId.PALETTE_CLASSIC))
        .line_width(1 if stacked else 2)
        .fill_opacity(60 if stacked else 8)
        .show_points(styles.VisibilityMode.AUTO)
        .legend(common.VizLegendOptions().show_legend(True))
        .tooltip(
            common.VizTooltipOptions()
            .mode(styles.TooltipDisplayMode.MULTI)
            .sort(styles.SortOrder.DESCENDING)
        )
    )
    if stacked:
        panel.stacking(common.StackingConfig().mode(styles.StackingMode.NORMAL))
    for letter, (legend, query) in zip(ascii_uppercase, queries.items(), strict=False):
        target = prometheus.Dataquery().ref_id(letter).expr(query).legend_format(legend)
        panel.with_target(target.range())
    for name, colour in (colours or {}).items():
        fixed = models.DynamicConfigValue("color", {"mode": "fixed", "fixedColor": colour})
        panel.override_by_name(name, [fixed])
    return panel


def grid(
    title: str, about: str, query: str, empty: str, reshape: str, **options: object
) -> table.Panel:
    """The query's series as a table, reshaped by one of Grafana's transformations."""
    target = prometheus.Dataquery().ref_id("A").expr(query).format(PromQueryFormat.TABLE)
    return (
        _panel(table.Panel(), title, about, empty)
        .height(7)
        .min_width(70)
        .with_target(target.instant())
        .override_by_field_type("number", [models.DynamicConfigValue("unit", "locale")])
        .with_transformation(models.DataTransformerConfig(reshape, options=options))
    )


def console_link(title: str, path: str) -> dashboard.DashboardLink:
    link = dashboard.DashboardLink(title).type(models.DashboardLinkType.LINK)
    return link.url("${console:raw}" + path).target_blank(True)


def _panel[Panel: (stat.Panel, table.Panel, timeseries.Panel)](
    panel: Panel, title: str, about: str, empty: str
) -> Panel:
    return panel.title(title).description(about).datasource(SOURCE).no_value(empty)
