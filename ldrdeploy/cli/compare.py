from pathlib import Path

import click

from ldrdeploy.cli import options
from ldrdeploy.cli.output import print_json
from ldrdeploy.cli.values import EXISTING

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command("compare")
@click.argument("paths", metavar="RELEASE_OR_RESULTS...", type=EXISTING, nargs=-1, required=True)
@click.option("--csv", type=_FILE, help="Write the table to this file.")
@click.option("--html", type=_FILE, help="Write a self-contained page with charts to this file.")
@click.option(
    "--photos-from",
    type=EXISTING,
    help="Put the worst frames' photos into the page, from the --data that was measured.",
)
@options.as_json
@options.config
def command(
    paths: tuple[Path, ...],
    csv: Path | None,
    html: Path | None,
    photos_from: Path | None,
    as_json: bool,
) -> None:
    """Set devices and releases side by side. Ratios are to the first that is named."""
    from ldrdeploy.core.files import check_files, write_files
    from ldrdeploy.pipeline import results as stored
    from ldrdeploy.records.results import RESULTS
    from ldrdeploy.report.compare import page, table
    from ldrdeploy.report.terminal import print_line, print_table

    if photos_from and not html:
        raise click.UsageError("--photos-from needs --html.")
    if csv and html and csv.resolve() == html.resolve():
        raise click.UsageError("--csv and --html name the same file.")
    inputs = [*paths, *(file for path in paths for file in path.rglob(RESULTS))]
    check_files(filter(None, (csv, html)), [*inputs, *filter(None, [photos_from])])
    merged = stored.find_results(paths)
    rows = table.compare(merged)
    if html:
        releases = {one.record.name: one.manifest for one in stored.find_releases(paths)}
        write_files(html.parent, {html.name: page.page(merged, None, photos_from, releases)})
    if csv:
        write_files(csv.parent, {csv.name: table.as_csv(rows)})
    if as_json:
        print_json({"rows": [row.record() for row in rows]})
        return
    print_table(table.HEADINGS, [row.cells() for row in rows])
    for note in table.notes(merged, rows):
        print_line(note)
