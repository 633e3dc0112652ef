from html.parser import HTMLParser

import numpy as np

from pcann_tf.history import History


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)


def test_the_page_is_self_contained_and_names_stay_text(trained):
    page = Page((trained.path / "report.html").read_text(encoding="utf-8"))
    assert {"<b>green", "=red()", "blé $x^$", "Learning curves"} <= set(page.texts)
    assert not {"b", "script"} & {tag for tag, _ in page.tags}
    assert [attributes["href"] for _, attributes in page.tags if "href" in attributes] == ["data:,"]
    sources = [attributes["src"] for tag, attributes in page.tags if tag == "img"]
    assert len(sources) == 2 + 3 * 4
    assert all(source.startswith("data:image/png;base64,") for source in sources)


def test_off_block_share():
    kernels = {"tree": np.array([[3.0, 1], [0, 0], [1, 3]])}
    history = History(kernels=kernels, feature_groups=[0, 0, 1], class_groups=[0, 1])
    assert history.off_block_shares() == {"tree": 0.1}
