"""Keywords that indicate the role of a column from its name, in several languages."""

import re
import unicodedata
from collections.abc import Collection, Sequence


def _split_keywords(*lines: str) -> tuple[str, ...]:
    """Split the space-separated `lines` into keywords."""
    return tuple(" ".join(lines).split())


# Each tuple is in descending order of specificity. Other languages follow English, and are written without accents.
SUCCESS_WORDS = _split_keywords(
    "correct corr accuracy acc recall recalled remembered hit yes success successes",
    "richtig richtige korrekt treffer erinnert genauigkeit reussite rappel acierto acerto corretti corrette goed juist",
)
SCORE_WORDS = _split_keywords(
    "proportion prop percent pct saving score p pc y error rating chosen chose choice response resp answer",
    "anteil prozent antwort pourcentage reponse proporcion porcentaje respuesta percentuale risposta",
)
TIME_WORDS = _split_keywords(
    "rt latency reaction responsetime reaktionszeit rz latenz latence reaccion latencia reazione reactietijd"
)
SPECIFIC_TRIAL_COUNT_WORDS = _split_keywords(
    "trials ntrials total attempts lists items tested outof",
    "durchgange versuche gesamt essais ensayos intentos prove tentativas pogingen",
)
TRIAL_COUNT_WORDS = (*SPECIFIC_TRIAL_COUNT_WORDS, "n", "anzahl")
FAILURE_WORDS = _split_keywords("incorrect wrong errors misses failures falsch fehler erreurs errores fout")
OTHER_COUNT_WORDS = _split_keywords("miss fa cr alarm rejection")
DELAY_WORDS = _split_keywords(
    "delay lag interval retention verzogerung delai retraso demora intervalo ritardo atraso vertraging"
)
POSITION_WORDS = _split_keywords("position pos serial serialpos sp posicion posizione posicao positie")
INTENSITY_WORDS = _split_keywords(
    "level intensity contrast contr coherence soa dose size setsize load kontrast niveau nivel"
)
LEVEL_WORDS = (*INTENSITY_WORDS, "stimulus")
DURATION_WORDS = _split_keywords(
    "time t day week hour minute second duration",
    "zeit dauer tage wochen stunden temps jour semaine heure tiempo dia semana hora tempo giorni tijd dagen",
)
_PRACTICE_WORDS = _split_keywords("block session epoch practice repetition sitzung bloc bloque sesion")
PREDICTOR_WORDS = (*DELAY_WORDS, *POSITION_WORDS, *LEVEL_WORDS, *DURATION_WORDS, *_PRACTICE_WORDS, "x", "item")
PERCENT_WORDS = _split_keywords("percent pct perc prozent pourcent porcentaje")
PARTICIPANT_WORDS = _split_keywords(
    "participant subject subj sub subid subjid person observer id pid ppt vp proband sujet sujeto"
)
GROUP_WORDS = _split_keywords("group grp gruppe groupe grupo gruppo groep diagnosis cohort")
CONDITION_WORDS = (
    *_split_keywords(
        "condition cond instruction emphasis manipulation treatment task phase block session mode mapping cue"
    ),
    *_split_keywords("stimulus stim bedingung condicion condizione conditie"),
    *GROUP_WORDS,
)
METADATA_WORDS = _split_keywords("index elapsed started stopped version onset date age alter sd sem se seed")
_ANSWER_KEY = re.compile(r"corr(ect)?(ans|answer|resp|response|key)")
_MIN_SUBSTRING_LENGTH = 7  # a keyword of this length also matches inside a compound word


def split_name_words(name: str) -> list[str]:
    """Return the words of the column `name`, followed by their concatenation, in lower case and without accents."""
    unaccented = "".join(letter for letter in unicodedata.normalize("NFKD", name) if not unicodedata.combining(letter))
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unaccented).lower().replace("%", " percent ")
    name_words = re.findall(r"[^\W\d_]+", spaced)
    return [*name_words, "".join(name_words)]


def is_answer_key(name: str) -> bool:
    """Return whether the column `name` denotes the correct answer, as opposed to the correctness of a response."""
    return bool(_ANSWER_KEY.fullmatch(split_name_words(name)[-1]))


def match_keywords(name: str, keywords: Collection[str]) -> list[str]:
    """Return the `keywords` that occur in the column `name` as a word, a plural or, if long enough, a substring."""
    name_words = split_name_words(name)
    return [
        keyword
        for keyword in keywords
        if keyword in name_words
        or f"{keyword}s" in name_words
        or (len(keyword) >= _MIN_SUBSTRING_LENGTH and keyword in name_words[-1])
    ]


def find_best_name(names: Sequence[str], keywords: tuple[str, ...]) -> str:
    """Return the first of `names` that matches the earliest matched of `keywords`, or "" if none matches."""
    matching_names = [name for name in names if match_keywords(name, keywords)]
    return min(matching_names, key=lambda name: keywords.index(match_keywords(name, keywords)[0]), default="")
