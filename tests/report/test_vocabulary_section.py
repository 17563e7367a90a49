from eartune.core.records import Example
from eartune.reporting.page import write_html
from eartune.results.score import summarize
from eartune.results.store import load_predictions
from eartune.results.vocabulary import describe_vocabulary
from eartune.tasks.registry import get_task


def test_the_page_and_the_summary_show_recall_and_keep_terms_as_text(make_run):
    texts = [("take <b>zolvex</b> and aspirin", "take and", "take and aspirin")]
    run, report = make_run(texts, synthetic=True, entities={"<i>drug": ["<b>zolvex</b>", "aspirin"]})
    tuned = load_predictions(run / "predictions/test.tuned.jsonl")
    pair = [row | {"pred_text": "take and"} for row in tuned], tuned
    train = [Example("1", (), {"text": "aspirin"})]
    report["vocabulary"] = describe_vocabulary(run, get_task(), train, {"dev": pair, "test": pair})
    write_html(run, report)
    section = (run / "report.html").read_text().partition('<section id="vocabulary">')[2].partition("</section>")[0]
    assert "&lt;b&gt;zolvex" in section and "&lt;i&gt;drug" in section and "<i>" not in section
    assert "synthetic speech" in section and "flatters the next test score" in section
    assert "in training: recall 0.0% to 100.0%, 1 mention in synthetic test speech" in summarize(report)
