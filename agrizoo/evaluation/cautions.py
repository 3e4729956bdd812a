"""Find what a reader must know about a set of scores: classes that they miss, and results that a guess would match."""

import numpy as np

from agrizoo.evaluation.metrics import Scores

MIN_KAPPA = 0.05
"""Cohen's kappa is 0 for predictions that have nothing to do with the labels, and 1 for perfect ones."""
MAX_NAMED_CLASSES = 30


def cautions(scores: Scores) -> list[str]:
    """Return a sentence for each reason to distrust the scores or the model."""
    if "psnr" in scores:
        ours, bicubic = scores["psnr"], scores["bicubic"]["psnr"]
        verdict = f"The model is no better than the baseline: {ours:.2f} dB, and bicubic upscaling has {bicubic:.2f}."
        return [verdict] if ours <= bicubic else []
    classes, counts = list(scores["f1"]), np.array(scores["confusion"], float)
    true, predicted = counts.sum(1) / counts.sum(), counts.sum(0) / counts.sum()
    found = []
    if absent := [name for name, share in zip(classes, true, strict=True) if not share]:
        found.append(f"The scored images have no {listed(absent)}, so the scores do not show if the model finds that.")
    if np.count_nonzero(true) < 2:
        return found
    accuracy, chance = counts.trace() / counts.sum(), true @ predicted
    if "miou" in scores:
        title, value, guess = "mean IoU", scores["miou"], true.max() / np.count_nonzero(true)
    else:
        title, value, guess = "accuracy", accuracy, true.max()
    if value <= guess + 1e-9 or (accuracy - chance) / (1 - chance) < MIN_KAPPA:
        found.append(
            f"The model is no better than guessing. Its {title} is {value:.3f}, and always answering "
            f"{classes[true.argmax()]} gives {guess:.3f}. Check the labels, or train for longer."
        )
    elif missed := [name for row, name in enumerate(classes) if true[row] and not counts[row, row]]:
        found.append(f"The model never finds {listed(missed)}. Label more of that, or train for longer.")
    return found


def listed(classes: list[str] | tuple[str, ...]) -> str:
    """Join class names for a message. A long list is cut short."""
    return ", ".join([*classes[:MAX_NAMED_CLASSES], "..."] if len(classes) > MAX_NAMED_CLASSES else classes)
