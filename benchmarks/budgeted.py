"""The budgeted learners' `fit`, at a fixed budget and with budget="auto"."""

from harness import (
    Run,
    budgeted_svm,
    exact_svm,
    load_fashion_mnist,
    measure,
    measure_intelex,
    print_results,
    print_speed_up,
)

FIXED_BUDGET_CASES = ("a9a", "ijcnn1", "cod-rna", "w8a", "cadata")


def fixed_budget(run: Run) -> None:
    """Five cases with 500 vectors, against intelex."""
    pairs = [
        (measure("budget=500", budgeted_svm(data), data), measure_intelex(data))
        for data in run.cases(*FIXED_BUDGET_CASES)
    ]
    print_results(result for pair in pairs for result in pair)
    print_speed_up(pairs)


def auto_budget(run: Run) -> None:
    """Seven cases with budget="auto"."""
    print_results(
        measure('budget="auto"', budgeted_svm(data, "auto"), data)
        for data in run.cases(*FIXED_BUDGET_CASES, "letter", "casp")
    )


def images(run: Run) -> None:
    """Fashion-MNIST with 500 vectors, against nbsgd's exact solver."""
    if data := load_fashion_mnist(run.folder):
        models = {"budget=500": budgeted_svm(data), "exact": exact_svm(data)}
        print_results(measure(name, model, data) for name, model in models.items())


PARTS = {
    "budget-500": fixed_budget,
    "budget-auto": auto_budget,
    "budget-images": images,
}
