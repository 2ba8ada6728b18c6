"""What leads from one page to the others: the bar for people and the header for programs."""

GAP = "..."


def page_bar(page, around=2):
    """The first page, the last, and those near the current one.

    A gap that would hide a single page shows that page instead, since it takes the same room.
    """
    count = page.pages.count
    near = range(max(page.number - around, 1), min(page.number + around, count) + 1)
    bar = []
    for number in sorted({1, count, *near}):
        skipped = number - bar[-1] - 1 if bar else 0
        if skipped == 1:
            bar.append(number - 1)
        elif skipped:
            bar.append(GAP)
        bar.append(number)
    return bar


def with_page(url, number):
    """The same address with another page number. Other parameters keep their order."""
    path, _, query = url.partition("?")
    kept = [pair for pair in query.split("&") if pair and not pair.startswith("page=")]
    return f"{path}?{'&'.join([*kept, f'page={number}'])}"


def relations(page):
    targets = {"first": 1, "prev": page.previous, "next": page.next, "last": page.pages.count}
    return {name: number for name, number in targets.items() if number is not None}


def link_header(page, url):
    """Clients follow `next` until it is absent, so the last page must not have one."""
    links = [f'<{with_page(url, number)}>; rel="{name}"' for name, number in relations(page).items()]
    return ", ".join(links)
