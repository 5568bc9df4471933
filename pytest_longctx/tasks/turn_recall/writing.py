"""Requests for short pieces of writing, and replies that share few phrases with one another."""

import hashlib
import re
import zlib
from functools import cache

FORMS = ("poem", "riddle", "lullaby", "fable", "song", "daydream", "legend", "chant")
SUBJECTS = (
    *("lighthouses", "otters", "glaciers", "bicycles", "volcanoes", "teapots", "comets", "moths"),
    *("windmills", "herons", "umbrellas", "canyons", "violins", "walruses", "orchards", "kites"),
    *("submarines", "hedgehogs", "tunnels", "trombones", "icebergs", "camels", "balloons", "owls"),
)

_WORDS = {
    "adjective": """amber ancient bashful bitter brave brittle clumsy copper crooked dizzy drowsy
        dusty eager faded feathered foolish fragrant frosty gentle gilded gloomy hollow humble
        hungry idle jolly lonely mossy muddy narrow nimble pale patient proud quiet ragged
        restless rusty salty scarlet shabby silver smoky solemn stubborn tangled velvet weary""",
    "things": """acorns anchors apples bells blankets boots bridges buttons candles chimneys
        clocks clouds coins crowns curtains drums embers fences ferns fiddles gates hammers
        kettles ladders lanterns letters maps mirrors mittens nets oars pebbles pillows puddles
        ribbons roofs saddles sails shadows shells spoons stairs thimbles thistles wagons wheels""",
    "people": """acrobats aunts bakers bandits beggars captains clerks cooks cousins dancers
        drovers farmers giants hermits jugglers kings mayors millers monks neighbours pedlars
        pilgrims pipers pirates potters queens sailors scholars shepherds tinkers weavers""",
    "verb": """borrow bury carry chase count envy fetch follow forget gather greet guard hide
        juggle mend outwit paint polish praise rattle remember rescue scatter scold seek sell
        shelter sketch stack steal summon trade wake wash weigh wrap""",
    "act": """blush bow dance dawdle doze dream drift fidget giggle glimmer grumble hum listen
        linger march murmur pause quarrel shiver sigh sing sneeze spin stumble sway tiptoe
        tremble wait wander whisper whistle yawn""",
    "where": "above across around behind below beneath beside beyond inside near past under",
    "when": "after although because before once since though unless until when wherever while",
}
_CHOICES = {slot: words.split() for slot, words in _WORDS.items()}
_OPENINGS = (
    "{adjective} {subject} {act} {where} {adjective} {things}.",
    "{when} {people} {act}, {adjective} {subject} {verb} {things}.",
    "{where} {adjective} {things}, {subject} {verb} {adjective} {people}.",
    "{adjective} {people} {verb} {subject} {when} {things} {act}.",
)
_SENTENCES = (
    "{adjective} {people} {verb} {things} {where} {adjective} {things}.",
    "{things} {act} {when} {adjective} {people} {verb} {things}.",
    "{when} {adjective} {things} {act}, {people} {act} and {act}.",
    "why do {people} {verb} {adjective} {things} {where} {things}?",
    "{where} {things}, {adjective} {people} {act} like {things}.",
    "let {adjective} {things} {act} {when} {people} {act}.",
)
_SLOT = r"\{(?!subject)(\w+)\}"


def request(form: str, subject: str) -> str:
    return f"Write a {form} about {subject}."


def piece(subject: str, seed: object) -> str:
    """Three sentences in which nearly every word is a fresh choice."""
    # One hash makes all the choices, since a long chat holds thousands of pieces.
    noise = iter(hashlib.sha256(f"{subject} {seed}".encode()).digest())
    written = []
    for patterns in (_OPENINGS, _SENTENCES[:3], _SENTENCES[3:]):
        form, slots = _blanks(patterns[next(noise) % len(patterns)], subject)
        choices = tuple([words[next(noise) % len(words)] for words in slots])
        written.append((form % choices).capitalize())
    return " ".join(written)


def padding_piece(number: int) -> str:
    return piece(padding_subject(number), number)


def padding_subject(number: int) -> str:
    return SUBJECTS[zlib.crc32(b"%d" % number) % len(SUBJECTS)]


@cache
def _blanks(pattern: str, subject: str) -> tuple[str, list[list[str]]]:
    slots = [_CHOICES[slot] for slot in re.findall(_SLOT, pattern)]
    return re.sub(_SLOT, "%s", pattern).format(subject=subject), slots
