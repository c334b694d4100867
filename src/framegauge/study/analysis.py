"""Turning votes into a study's results. This reads and writes no file."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from framegauge import uncertainty
from framegauge.errors import FramegaugeError, counted, listed
from framegauge.study import agreement, ranking
from framegauge.study.metric_scores import MetricScores
from framegauge.study.results import PairResult, QuestionResult, StudyResult
from framegauge.study.vote_table import VoteTable
from framegauge.study.votes import LOSS, TIE, WIN, Judgements, Video, Vote

ENOUGH_PROMPTS, _ENOUGH_RATERS = 10, 5
# Fitting takes time with the cube of the number of models.
_MAX_MODELS = 500


def analyse(judgements: Judgements, scores: MetricScores | None = None) -> StudyResult:
    """Leave out the raters who missed an attention check, and analyse each question separately."""
    missed = dict.fromkeys(vote.rater for vote in judgements.votes if vote.check not in (None, vote.outcome))
    votes_by_question: dict[str, list[Vote]] = {rating.question: [] for rating in judgements.ratings or ()}
    for vote in judgements.votes:
        if vote.check is None and vote.rater not in missed:
            votes_by_question.setdefault(vote.question, []).append(vote)
    if not votes_by_question:
        why = f"apart from attention checks and those of {counted(len(missed), 'rater')} who missed one"
        raise FramegaugeError(f"There are no votes to score{f', {why}' if judgements.votes else ' yet'}.")

    questions, notes = {}, list(judgements.notes)
    if missed:
        notes.append(f"{counted(len(missed), 'rater')} left out for missing an attention check: {listed(missed)}.")
    questions_by_note: dict[str, list[str]] = {}
    if scores:
        notes += _notes_on_scores([vote for votes in votes_by_question.values() for vote in votes], scores)
    for question, votes in votes_by_question.items():
        result = _analyse_question(votes, scores)
        question_notes = list(_notes(votes, result))
        if judgements.ratings is not None:
            ratings = [rating for rating in judgements.ratings if rating.question == question]
            result = replace(result, left=None, ratings=agreement.with_ratings(ratings, scores))
            if votes and (unranked := sorted({rating.video.model for rating in ratings} - result.models.keys())):
                question_notes.append(
                    f"The ranking lacks {listed(unranked)}, since nobody rated both its video and another model's "
                    "video of the same prompt."
                )
        questions[question] = result
        for note in question_notes:
            questions_by_note.setdefault(note, []).append(question)
    for note, concerned in questions_by_note.items():
        notes.append(note if len(concerned) == len(questions) else f"{listed(concerned)}: {note}")
    left_out = list(missed) if judgements.ratings is None else None
    return StudyResult(raters_left_out=left_out, questions=questions, notes=notes)


def _analyse_question(votes: Sequence[Vote], scores: MetricScores | None) -> QuestionResult:
    table = VoteTable.of(votes)
    if len(table.models) > _MAX_MODELS:
        raise FramegaugeError(f"The votes name {len(table.models):,} models, and the limit is {_MAX_MODELS}.")
    counts = agreement.answer_counts(table)
    return QuestionResult(
        votes=len(votes),
        prompts=len({vote.prompt for vote in votes}),
        named_raters=len({vote.rater for vote in votes} - {""}),
        repeats=len(votes) - len(table.last_answers),
        tie_share=float((table.outcomes == TIE).mean()) if votes else None,
        left=table.share(np.array([vote.outcome for vote in votes]))[0] if votes else None,
        models=ranking.standings(table) if votes else {},
        pairs=_pairs(table) if votes else [],
        items_with_two_answers=len(counts),
        alpha=agreement.nominal_alpha(counts),
        raters=agreement.among_raters(counts),
        metrics=agreement.with_votes(votes, table, scores) if scores else None,
    )


def _pairs(table: VoteTable) -> list[PairResult]:
    """Return the result of each pair of models that met, with Holm's correction over the pairs that have a test."""
    keys = table.first * len(table.models) + table.second
    order = np.argsort(keys, kind="stable")
    pairs = []
    for rows in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
        wins, ties, losses = (int((table.outcomes[rows] == outcome).sum()) for outcome in (WIN, TIE, LOSS))
        model, against = table.models[table.first[rows[0]]], table.models[table.second[rows[0]]]
        pairs.append(PairResult(model, against, wins, ties, losses, *table.share(table.outcomes, rows), None))
    corrected = iter(uncertainty.holm([pair.p for pair in pairs if pair.p is not None]))
    return [pair if pair.p is None else replace(pair, corrected_p=next(corrected)) for pair in pairs]


def _notes_on_scores(votes: Sequence[Vote], scores: MetricScores) -> Iterator[str]:
    """Yield a note if some of the videos that were voted on have no score at all."""
    judged = {Video(vote.prompt, vote.seed, model) for vote in votes for model in (vote.left, vote.right)}
    if unscored := Counter(video.model for video in sorted(judged.difference(*scores.values()))):
        which = listed(f"{counted(count, 'video')} of {model}" for model, count in unscored.items())
        yield f"There are no scores for {which}, so the metrics are not tested on their votes."


def _notes(votes: Sequence[Vote], result: QuestionResult) -> Iterator[str]:
    """Yield the caveats on one question's results."""
    if not votes:
        yield "Nobody rated two models' videos of one prompt and seed, so there is no ranking."
        return
    if unnamed := sum(not vote.rater for vote in votes):
        yield f"No rater is named for {counted(unnamed, 'vote')}, so the intervals take each for another person's."
    if result.prompts == 1:
        yield "All votes are on one prompt, so there are no intervals or tests."
    elif result.prompts < ENOUGH_PROMPTS:
        yield f"There are only {result.prompts} prompts, where reliable intervals need {ENOUGH_PROMPTS}."
    if result.named_raters + unnamed == 1:
        yield "There is one rater, so the results speak for that person only."
    elif (raters := result.named_raters + unnamed) < _ENOUGH_RATERS:
        yield f"There are only {raters} raters, where reliable intervals need {_ENOUGH_RATERS}."
    if len({standing.group for standing in result.models.values()}) > 1:
        yield "Some groups of models never met, so a strength can be compared only within its group."
