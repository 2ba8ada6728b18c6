"""Line breaks for mail readers that do not reflow."""

WIDTH = 72


def wrap_paragraph(paragraph, width):
    """A word longer than the width stays whole, since it is usually a link."""
    lines = []
    for word in paragraph.split():
        if lines and len(lines[-1]) + 1 + len(word) <= width:
            lines[-1] += " " + word
        else:
            lines.append(word)
    return "\n".join(lines)


def wrap(text, width=WIDTH):
    """Indented paragraphs are tables or addresses, and keep their shape."""
    paragraphs = text.strip("\n").split("\n\n")
    return "\n\n".join(part if part.startswith(" ") else wrap_paragraph(part, width) for part in paragraphs)
