HOSTILE = '<img src=x onerror="alert(1)"> <script>alert(2)</script>'

_CUT_OFF = """() => [...document.querySelectorAll("body, body *")].filter((each) => {
  const box = each.getBoundingClientRect(), style = getComputedStyle(each);
  const clips = style.overflow !== "visible" && !each.matches("input, textarea, img, svg, meter");
  const more = each.scrollHeight > each.clientHeight + 1 || each.scrollWidth > each.clientWidth + 1;
  const outside = box.left < 0 || box.right > innerWidth + 1;
  return box.width && each.checkVisibility() && ((clips && more) || outside);
}).map((each) => each.outerHTML.slice(0, 120))"""


def cut_off(page):
    """The elements that lie beyond the window's sides, or scroll inside themselves."""
    return page.evaluate(_CUT_OFF)


def is_dark(page):
    colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
    return sum(map(int, colour[4:-1].split(","))) < 150
