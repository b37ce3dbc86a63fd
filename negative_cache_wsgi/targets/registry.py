"""`cache.targets`: look targets up, claim the due ones, and record verdicts."""

import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from sqlalchemy import Connection, Row, Select, bindparam, delete, false, select, true, update

from ..database.access import Database
from ..database.keys import KEY_COLUMNS, TARGET_COLUMNS, target_keys
from ..database.schema import is_listed, sites, targets
from ..metrics.catalog import AGES, HELD, LIFTED
from ..metrics.recorder import Metrics
from ..request.routes import Routes
from ..request.urls import split_url
from ..rules.verdicts import ERROR, GONE, INDEXABLE, REASONS, Standing, after_verdict, check_verdict
from ..settings import Schedule
from .bulk import RecentVerdicts

DEFAULT_LEASE_MS = 60_000
_PAGE_ROWS = 1_000
_LAST_S = 10**11  # the year 5138: a larger number is in milliseconds

_with_listed = select(targets, is_listed.label("listed"))
_by_key = _with_listed.where(*(targets.c[key] == bindparam(key) for key in KEY_COLUMNS))
_lock_by_key = _by_key.with_for_update(of=targets)
_update_by_id = update(targets).where(targets.c.id == bindparam("target"))
_lock_site = select(sites.c.id).where(sites.c.id == bindparam("site")).with_for_update(read=True)


@dataclass(frozen=True)
class Target:
    """Times are seconds since 1970, as from `time.time()`."""

    url: str
    state: Literal["active", "suppressed"]
    reason: str | None
    listed: bool
    due_at: float
    verdict_at: float | None
    strikes: int
    reopened: bool


@dataclass(frozen=True)
class Claim:
    """The right to render one target until its lease runs out."""

    url: str
    reopened: bool
    id: int
    token: int
    reopened_at: int | None


class TargetParts(NamedTuple):
    schedule: Schedule
    routes: Routes
    database: Database
    metrics: Metrics
    now: Callable[[], int]
    drop_entries: Callable[[str], object]  # of a URL


class Targets:
    """Every method raises StoreError if the database fails, and ValueError for a bad argument."""

    def __init__(self, parts: Callable[[], TargetParts]) -> None:
        self._parts = parts  # looked up at each call, since they do not survive a fork

    def get(self, url: str) -> Target | None:
        key = self._key(url)
        with self._parts().database.read() as connection:
            row = connection.execute(_by_key, key).first()
        return None if row is None else _target(row)

    def all(self, state: str | None = None, due: bool = False) -> Iterator[Target]:
        """Every target, read a page at a time. `state` and `due` narrow them down."""
        if state not in (None, "active", "suppressed"):
            raise ValueError(f"Unknown state {state!r}. The states are active and suppressed.")
        database = self._parts().database
        # "+ 0" keeps the planner on the primary key.
        query = _with_listed.where(targets.c.site + 0 == database.site)
        if state:
            query = query.where(targets.c.reason.is_(None) == (state == "active"))
        if due:
            query = query.where(targets.c.due_at + 0 <= self._parts().now())
        for rows in self._pages(query):
            yield from map(_target, rows)

    def due(self, limit: int | None = None) -> list[str]:
        """The URLs that are due now and not claimed: reopened ones first, then the longest due."""
        with self._parts().database.read() as connection:
            return [row.url for row in self._due(connection, select(targets.c.url), limit)]

    def claim(
        self, limit: int = 1, lease_ms: int = DEFAULT_LEASE_MS, due_by_ms: int | None = None
    ) -> list[Claim]:
        """Takes up to `limit` due targets. They are due again if the lease runs out.

        `due_by_ms` leaves out those that fell due after it, so that one pass can end.
        """
        if not 0 < limit <= 10_000 or lease_ms < 1:
            raise ValueError("limit must be from 1 to 10,000, and lease_ms 1 or more.")
        parts, token = self._parts(), secrets.randbits(62) + 1
        wanted = select(targets.c.url, targets.c.reopened, targets.c.id, targets.c.reopened_at)
        with parts.database.write() as connection:
            rows = self._due(connection, wanted.with_for_update(skip_locked=True), limit, due_by_ms)
            if rows:
                taking = update(targets).where(targets.c.id.in_([row.id for row in rows]))
                connection.execute(
                    taking.values(lease_token=token, lease_until=parts.now() + lease_ms)
                )
        return [Claim(row.url, row.reopened, row.id, token, row.reopened_at) for row in rows]

    def renew(self, claims: Iterable[Claim], lease_ms: int = DEFAULT_LEASE_MS) -> list[Claim]:
        """Extends leases, and returns the claims that were still held."""
        return self._change_leases(claims, lease_until=self._parts().now() + lease_ms)

    def release(self, claims: Iterable[Claim]) -> None:
        """Gives targets back without a verdict."""
        self._change_leases(claims, lease_token=0, lease_until=0)

    def record(self, url: str, verdict: str) -> None:
        """Takes a render's verdict, and adds the target if it is new."""
        self._record(url, verdict, None)

    def complete(self, claim: Claim, verdict: str) -> bool:
        """Records a claimed target's verdict. False, with no change, if the claim was lost."""
        return self._record(claim.url, verdict, claim)

    def retry(
        self, reason: str | None = None, since: float | None = None, until: float | None = None
    ) -> int:
        """Makes suppressed targets due now, for a render that adds no strike. Returns how many.

        `reason` picks one verdict, and `since` and `until` its time, as from `time.time()`.
        """
        parts = self._parts()
        if reason not in (None, *REASONS):
            raise ValueError(f"Unknown reason {reason!r}. The reasons are {', '.join(REASONS)}.")
        first, last = _ms("since", since, 0), _ms("until", until, _LAST_S)
        if first > last:
            raise ValueError("since is later than until. Swap them.")
        chosen = (
            targets.c.site + 0 == parts.database.site,
            targets.c.reason.in_([reason] if reason else REASONS),
            targets.c.verdict_at.between(first, last),
        )
        retrying = update(targets).where(*chosen).values(due_at=parts.now(), reopened=True)
        count = 0
        # A page at a time, so that other writers get their turns.
        for rows in self._pages(select(targets.c.id).where(*chosen)):
            count += parts.database.change(retrying.where(targets.c.id.in_([x.id for x in rows])))
        return count

    def _pages(self, query: Select[Any]) -> Iterator[Sequence[Row[Any]]]:
        in_order, after = query.order_by(targets.c.id).limit(_PAGE_ROWS), 0
        while rows := self._parts().database.fetch(in_order.where(targets.c.id > after)):
            yield rows
            after = rows[-1].id

    def _key(self, url: str) -> dict[str, Any]:
        parts = self._parts()
        origin, host, resource = split_url(url)
        resource = parts.routes.without_ignored(resource)
        keys = target_keys(parts.database.site, origin, host, resource)
        return dict(zip(TARGET_COLUMNS, keys, strict=True))

    def _due(
        self,
        connection: Connection,
        query: Select[Any],
        limit: int | None,
        due_by_ms: int | None = None,
    ) -> list[Any]:
        parts = self._parts()
        now = parts.now()
        query = query.where(
            targets.c.site == parts.database.site,
            targets.c.due_at <= (now if due_by_ms is None else min(now, due_by_ms)),
            targets.c.lease_until <= now,
        ).order_by(targets.c.due_at)
        rows: list[Any] = []
        for reopened in (true(), false()):
            room = None if limit is None else limit - len(rows)
            rows += connection.execute(query.where(targets.c.reopened == reopened).limit(room))
        return rows

    def _change_leases(self, claims: Iterable[Claim], **values: int) -> list[Claim]:
        changing = _update_by_id.where(targets.c.lease_token == bindparam("token")).values(values)
        with self._parts().database.write() as connection:
            return [
                claim
                for claim in sorted(claims, key=lambda claim: claim.id)
                if connection.execute(changing, {"target": claim.id, "token": claim.token}).rowcount
            ]

    def _record(self, url: str, verdict: str, claim: Claim | None) -> bool:
        check_verdict(verdict)
        parts, key = self._parts(), self._key(url)
        now = parts.now()
        with parts.database.write() as connection:
            # A walk holds this row while it lists URLs, so a listed target is never deleted.
            connection.execute(_lock_site, {"site": parts.database.site})
            row = (
                self._claimed(connection, claim) if claim else self._found_or_added(connection, key)
            )
            if row is None:
                return False
            before = Standing(*(getattr(row, column) for column in Standing._fields))
            # Evidence that came during the render is newer than its verdict.
            overtaken = claim is not None and row.reopened_at != claim.reopened_at
            after = after_verdict(parts.schedule, before, row.listed, verdict, now)
            if after is None:
                connection.execute(delete(targets).where(targets.c.id == row.id))
            else:
                if overtaken and verdict != INDEXABLE:
                    after = after._replace(due_at=now, reopened=True)
                values = {**after._asdict(), "lease_token": 0, "lease_until": 0, "target": row.id}
                connection.execute(_update_by_id, values)
                if verdict == GONE and after.newly_gone:
                    recent = RecentVerdicts(connection, parts.database.site, parts.schedule, now)
                    recent.suspect_if_in_bulk()
        if metric := _suppression_metric(before, verdict, now):
            parts.metrics.count(*metric)
        if verdict == INDEXABLE:
            parts.drop_entries(url)
        return True

    def _claimed(self, connection: Connection, claim: Claim) -> Row[Any] | None:
        held = _with_listed.where(targets.c.id == claim.id, targets.c.lease_token == claim.token)
        return connection.execute(held.with_for_update(of=targets)).first()

    def _found_or_added(self, connection: Connection, key: dict[str, Any]) -> Row[Any]:
        parts = self._parts()
        while (row := connection.execute(_lock_by_key, key).first()) is None:
            parts.database.insert_all(connection, targets, [{**key, "due_at": parts.now()}])
        return row


def _ms(name: str, seconds: float | None, default: float) -> int:
    if seconds is None:
        seconds = default
    elif not (isinstance(seconds, int | float) and 0 <= seconds <= _LAST_S):
        raise ValueError(
            f"{name} must be seconds since 1970, as from time.time(), not {seconds!r}."
        )
    return round(seconds * 1000)


def _target(row: Row[Any]) -> Target:
    return Target(
        url=row.url,
        state="suppressed" if row.reason else "active",
        reason=row.reason,
        listed=bool(row.listed),
        due_at=row.due_at / 1000,
        verdict_at=None if row.verdict_at is None else row.verdict_at / 1000,
        strikes=row.strikes,
        reopened=row.reopened,
    )


def _suppression_metric(before: Standing, verdict: str, now: int) -> tuple[str, str, str] | None:
    """The counter for a verdict on a suppressed target. An error neither lifts nor holds."""
    if before.reason is None or verdict == ERROR:
        return None
    age = now - (now if before.verdict_at is None else before.verdict_at)
    label = next(label for label, bound in AGES.items() if age < bound)
    return LIFTED if verdict == INDEXABLE else HELD, before.reason, label
