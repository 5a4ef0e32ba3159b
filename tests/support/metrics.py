"""Reads the adapter's metrics with Prometheus's own parser."""

from prometheus_client.parser import text_string_to_metric_families


def samples(reply):
    """Each value by its name without `adapter_`, and its labels' values in the order of their names."""
    assert reply.headers["content-type"].startswith("text/plain")
    return {
        (sample.name.removeprefix("adapter_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(reply.text)
        for sample in family.samples
    }


def scrape(adapter, **options):
    with adapter.http("", **options) as http:
        return samples(http.get("/metrics"))


def moved(figures, name):
    """The series of one metric that are not 0, by their labels."""
    return {tuple(labels): value for (its, *labels), value in figures.items() if its == name and value}
