"""Can whisper-tiny learn 100 drug names from a list? The test is synthetic: new sentences, and a held-out voice.

python benchmarks/synth_drugs.py OUT
"""

import argparse
from pathlib import Path

import eartune
from eartune.results.store import load_predictions

HELD_OUT_VOICE = "en_GB-cori-high"
PER_TERM, DEV_TERMS = 4, 20

DRUGS = """
acetaminophen acyclovir adalimumab albuterol alendronate allopurinol alprazolam amiodarone amitriptyline amlodipine
amoxicillin anastrozole apixaban aripiprazole atenolol atorvastatin azithromycin baclofen benazepril budesonide
bupropion buspirone carbamazepine carvedilol cefdinir celecoxib cephalexin cetirizine ciprofloxacin citalopram
clindamycin clonazepam clonidine clopidogrel colchicine cyclobenzaprine dapagliflozin dexamethasone diazepam
diclofenac digoxin diltiazem donepezil doxycycline duloxetine empagliflozin enalapril escitalopram estradiol ezetimibe
famotidine fenofibrate finasteride fluconazole fluoxetine fluticasone furosemide gabapentin glipizide haloperidol
hydralazine hydrochlorothiazide hydroxyzine ibuprofen lamotrigine latanoprost levetiracetam levothyroxine lisinopril
loratadine lorazepam losartan meloxicam metformin methotrexate metoprolol mirtazapine montelukast naproxen nifedipine
olanzapine omeprazole ondansetron pantoprazole prednisone pregabalin propranolol quetiapine rivaroxaban rosuvastatin
semaglutide sertraline simvastatin spironolactone tamsulosin topiramate tramadol trazodone venlafaxine warfarin
"""
TEMPLATES = {
    "train": [
        *("Start {term} today.", "She takes {term} at night.", "{term} made him dizzy.", "Refill the {term}."),
        *("Is {term} safe for her?", "We stopped {term} last week.", "Give {term} with food.", "{term} helped a lot."),
        *("He is allergic to {term}.", "I forgot my {term} again.", "Continue {term} for now.", "Add {term} instead."),
    ],
    "dev": ["They prescribed {term} in June.", "Hold the {term} before surgery."],
    "test": [
        *("The pharmacy ran out of {term}.", "Does {term} cause headaches?", "Her doctor doubled the {term} dose."),
        *("Keep {term} away from children.", "{term} comes as a small tablet."),
    ],
}


def has_its_other_words(row: dict) -> bool:
    said, heard = (row[field].lower().strip().rstrip(".?") for field in ("text", "pred_text"))
    before, after = said.split(row["entities"][0]["text"])
    return heard.startswith(before) and heard.endswith(after)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    out = parser.parse_args().out
    out.mkdir(parents=True, exist_ok=True)

    def speak(split: str, names: list[str], **options: object) -> str:
        terms, templates = out / f"{split}.terms.csv", out / f"{split}.templates.txt"
        terms.write_text("term,class\n" + "".join(f"{name},drug\n" for name in names))
        templates.write_text("\n".join(TEMPLATES[split]))
        made = eartune.synth(terms=terms, templates=templates, out=out / split, **options)
        print(split, {name: made[name] for name in ("rows", "seconds", "terms")}, flush=True)
        return made["manifest"]

    names = DRUGS.split()
    test = speak("test", names, per_term=1, voices=HELD_OUT_VOICE, clean=True)
    dev = speak("dev", names[:: len(names) // DEV_TERMS], per_term=1)
    train = speak("train", names, per_term=PER_TERM, exclude=[dev, test])
    settings = {"encoder.train": "frozen", "train.evaluations": 1, "keep.enabled": False}
    report = eartune.finetune(
        model="openai/whisper-tiny", train=train, dev=dev, test=test, epochs=3, settings=settings, out=out / "run"
    )
    if not report["verdict"]["exported"]:
        raise SystemExit(report["verdict"]["summary"])
    for side in ("baseline", "tuned"):
        score = report["test"][side]
        intact = sum(map(has_its_other_words, load_predictions(out / "run" / "predictions" / f"test.{side}.jsonl")))
        print(f"{side}: WER {score['value']:.1f}, drug names {score['entities']['drug']}, other words right {intact}")
    print(report["verdict"])


if __name__ == "__main__":
    main()
