"""Cuts a sequence into pages, numbered from 1 as people count."""

MAX_SIZE = 200


class NoSuchPage(LookupError):
    """Views turn this into a 404."""


class Page:
    def __init__(self, pages, number):
        self.pages = pages
        self.number = number

    @property
    def offset(self):
        return (self.number - 1) * self.pages.size

    @property
    def items(self):
        return list(self.pages.items[self.offset : self.offset + self.pages.size])

    @property
    def previous(self):
        return self.number - 1 if self.number > 1 else None

    @property
    def next(self):
        return self.number + 1 if self.number < self.pages.count else None

    def caption(self):
        if not self.items:
            return "No results"
        return f"{self.offset + 1} to {self.offset + len(self.items)} of {self.pages.total}"


class Pages:
    def __init__(self, items, size=20):
        if not 1 <= size <= MAX_SIZE:
            raise ValueError(f"a page holds 1 to {MAX_SIZE} items")
        self.items = items
        self.size = size
        self.total = len(items)

    @property
    def count(self):
        """An empty list still has one page, so that its view can say so."""
        return self.total // self.size + 1

    def page(self, number):
        if not 1 <= number <= self.count:
            raise NoSuchPage(f"page {number} of {self.count}")
        return Page(self, number)

    def nearest(self, text):
        """The page for a query parameter, however wrong that is."""
        number = int(text) if text.isdecimal() else 1
        return self.page(min(max(number, 1), self.count))

    def __iter__(self):
        return (self.page(number) for number in range(1, self.count + 1))
