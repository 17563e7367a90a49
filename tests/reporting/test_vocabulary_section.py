from made_up_run import make_run

from eartune.core.records import Example
from eartune.reporting.page import write_html
from eartune.reporting.summary import describe_run
from eartune.results.store import load_predictions
from eartune.results.vocabulary import describe_vocabulary
from eartune.tasks.registry import get_task


def test_the_page_and_the_summary_show_recall_and_keep_terms_as_text(tmp_path):
    texts = [("take <b>zolvex</b> and aspirin", "take and", "take and aspirin")]
    run, report = make_run(tmp_path, texts, synthetic=True, entities={"<i>drug": ["<b>zolvex</b>", "aspirin"]})
    tuned = load_predictions(run.predictions_file("test", "tuned"))
    pair = [row | {"pred_text": "take and"} for row in tuned], tuned
    train = [Example("1", (), {"text": "aspirin"})]
    report["vocabulary"] = describe_vocabulary(run.folder, get_task(), train, {"dev": pair, "test": pair})
    write_html(run, report)
    section = run.page.read_text().partition('<section id="vocabulary">')[2].partition("</section>")[0]
    assert "&lt;b&gt;zolvex" in section and "&lt;i&gt;drug" in section and "<i>" not in section
    assert "synthetic speech" in section and "flatters the next test score" in section
    assert "in training: recall 0.0% to 100.0%, 1 mention in synthetic test speech" in describe_run(report)
