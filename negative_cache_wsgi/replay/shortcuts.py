"""Plays a stretch for many windows, and leaves out the steps that can change nothing."""

from collections.abc import Sequence
from itertools import pairwise

from msgspec.structs import replace

from ..rules.entry import Epoch
from ..rules.history import is_live
from ..rules.windows import windows
from .asks import Ask
from .simulation import Simulation
from .stretches import Stretch

_Lane = list[Ask]  # the requests of a "dead" stretch that share an entry


def play_stretch(simulations: Sequence[Simulation], stretch: Stretch) -> None:
    sort, epoch, asks = stretch
    if sort == "found":
        crawls = (n for n, ask in enumerate(asks) if ask.crawler and ask.method == "GET")
        last = max((n for n in crawls if is_live(asks[n].status)), default=0)
        for simulation in simulations:
            _play_found(simulation, asks, last, epoch)
        return
    lanes = _lanes(asks[1:]) if sort == "dead" and len(asks) > 2 else []
    longest_gap = max(_gaps(asks)) if lanes else 0
    for simulation in simulations:
        # The first settles all that entries share, such as a doubt. Then each goes its own way.
        simulation.play(asks[0], epoch)
        if lanes and longest_gap < simulation.safe_gap_ms:
            for lane in lanes:
                _play_lane(simulation, lane, epoch)
        else:
            for ask in asks[1:]:
                simulation.play(ask, epoch)


def _play_found(simulation: Simulation, asks: list[Ask], last_crawl: int, epoch: Epoch) -> None:
    """Once a page is known to be alive, a crawler's 2xx undoes all that came since."""
    for ask in asks[:last_crawl] if last_crawl else ():
        record = simulation.record
        if not (record and (record.entries or record.fell_at)):
            break
        simulation.play(ask, epoch)
    for ask in asks[last_crawl:]:
        simulation.play(ask, epoch)


def _play_lane(simulation: Simulation, lane: _Lane, epoch: Epoch) -> None:
    for number, ask in enumerate(lane):
        record, entry = simulation.record, simulation.entry_for(ask)
        if record and entry:
            last = simulation.follow(record, entry, lane[number:], epoch)
            entries = [last if each is entry else each for each in record.entries]
            simulation.record = replace(record, entries=entries)
            simulation.written_at = max(simulation.written_at, last.checked_at)
            return
        simulation.play_on_kept_record(ask, epoch)


class Endings:
    """For most pages: they have had no entry so far, and stay dead from here to the end.

    All windows then start alike and no state outlasts the stretch, so many come to the same.
    """

    def __init__(self, simulations: Sequence[Simulation]) -> None:
        families: dict[tuple[int, float], list[tuple[int, Simulation]]] = {}
        for each in simulations:
            first, cap = each.settings.fresh_ms, each.settings.max_fresh_ms
            family = families.setdefault((first, each.settings.fresh_growth if cap else 0), [])
            family.append((cap or first, each))
        self._safe_gap_ms = min(each.safe_gap_ms for each in simulations)
        # In each, the longest cap first.
        self._families = [
            sorted(family, key=lambda it: (-it[0], it[1].settings.life_ms))
            for family in families.values()
        ]

    def play(self, scout: Simulation, stretch: Stretch) -> bool:
        """False, with nothing changed, if the stretch is no such ending."""
        sort, epoch, asks = stretch
        if sort != "dead" or (scout.record and scout.record.disputed_at):
            return sort == "found"
        if max(_gaps(asks), default=0) >= self._safe_gap_ms:
            return False
        lanes = _lanes(asks)
        scout.play(asks[0], epoch)
        for lane in lanes[1:]:
            scout.play_on_kept_record(lane[0], epoch)
        for lane in lanes:
            if len(lane) > 1:
                self._play_lane(scout, lane, epoch)
        return True

    def _play_lane(self, scout: Simulation, lane: _Lane, epoch: Epoch) -> None:
        record, entry, rest = scout.record, scout.entry_for(lane[0]), lane[1:]
        assert record and entry
        shortest_gap = min(_gaps(lane))
        # To one crawler, a stale window makes no saving more or less.
        life_matters = len({ask.crawler.name for ask in lane if ask.crawler}) > 1
        for family in self._families:
            saved, reached, life = 0, None, 0
            for cap, simulation in family:
                if cap <= shortest_gap:
                    break
                settings, before = simulation.settings, simulation.saved
                # A cap that the window never reached made no difference.
                if reached is None or reached > cap or (life_matters and life != settings.life_ms):
                    reached, _ = windows(settings, simulation.follow(record, entry, rest, epoch))
                    saved, life = simulation.saved - before, settings.life_ms
                else:
                    simulation.saved += saved


def _lanes(asks: list[Ask]) -> list[_Lane]:
    lanes: dict[tuple[bool, str], _Lane] = {}
    for ask in asks:
        if ask.crawler:
            lanes.setdefault((ask.crawler.mobile, ask.carrier), []).append(ask)
    return list(lanes.values())


def _gaps(asks: list[Ask]) -> list[int]:
    return [later.at - ask.at for ask, later in pairwise(asks)]
