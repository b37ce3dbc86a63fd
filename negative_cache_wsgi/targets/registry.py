"""`cache.targets`: look targets up, claim the due ones, and record verdicts."""

import contextlib
import secrets
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from sqlalchemy import Connection, Row, Select, bindparam, delete, false, select, true, update

from ..database.schema import is_listed, sites, targets
from ..errors import StoreError
from ..keys import KEY_COLUMNS, TARGET_COLUMNS, target_keys
from ..urls import split_url
from .verdicts import INDEXABLE, Standing, after_verdict, check_verdict, suppression_metric

if TYPE_CHECKING:
    from ..runtime import Runtime

DEFAULT_LEASE_MS = 60_000
_PAGE_ROWS = 1_000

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


class Targets:
    """Every method raises StoreError if the database fails, and ValueError for a bad argument."""

    def __init__(self, runtime: Callable[[], "Runtime"]) -> None:
        self._runtime = runtime

    def get(self, url: str) -> Target | None:
        key = self._key(url)
        with self._runtime().database.read() as connection:
            row = connection.execute(_by_key, key).first()
        return None if row is None else _target(row)

    def all(self, state: str | None = None, due: bool = False) -> Iterator[Target]:
        """Every target, read a page at a time. `state` and `due` narrow them down."""
        if state not in (None, "active", "suppressed"):
            raise ValueError(f"Unknown state {state!r}. The states are active and suppressed.")
        database = self._runtime().database
        # "+ 0" keeps the planner on the primary key.
        query = _with_listed.where(targets.c.site + 0 == database.site)
        if state:
            query = query.where(targets.c.reason.is_(None) == (state == "active"))
        if due:
            query = query.where(targets.c.due_at + 0 <= self._runtime().now())
        after = 0
        while True:
            page = query.where(targets.c.id > after).order_by(targets.c.id).limit(_PAGE_ROWS)
            with database.read() as connection:
                rows = connection.execute(page).all()
            yield from map(_target, rows)
            if len(rows) < _PAGE_ROWS:
                return
            after = rows[-1].id

    def due(self, limit: int | None = None) -> list[str]:
        """The URLs that are due now and not claimed: reopened ones first, then the longest due."""
        with self._runtime().database.read() as connection:
            return [row.url for row in self._due(connection, select(targets.c.url), limit)]

    def claim(
        self, limit: int = 1, lease_ms: int = DEFAULT_LEASE_MS, due_by_ms: int | None = None
    ) -> list[Claim]:
        """Takes up to `limit` due targets. They are due again if the lease runs out.

        `due_by_ms` leaves out those that fell due after it, so that one pass can end.
        """
        if not 0 < limit <= 10_000 or lease_ms < 1:
            raise ValueError("limit must be from 1 to 10,000, and lease_ms 1 or more.")
        runtime, token = self._runtime(), secrets.randbits(62) + 1
        wanted = select(targets.c.url, targets.c.reopened, targets.c.id, targets.c.reopened_at)
        with runtime.database.write() as connection:
            rows = self._due(connection, wanted.with_for_update(skip_locked=True), limit, due_by_ms)
            if rows:
                taking = update(targets).where(targets.c.id.in_([row.id for row in rows]))
                connection.execute(
                    taking.values(lease_token=token, lease_until=runtime.now() + lease_ms)
                )
        return [Claim(row.url, row.reopened, row.id, token, row.reopened_at) for row in rows]

    def renew(self, claims: Iterable[Claim], lease_ms: int = DEFAULT_LEASE_MS) -> list[Claim]:
        """Extends leases, and returns the claims that were still held."""
        return self._change_leases(claims, lease_until=self._runtime().now() + lease_ms)

    def release(self, claims: Iterable[Claim]) -> None:
        """Gives targets back without a verdict."""
        self._change_leases(claims, lease_token=0, lease_until=0)

    def record(self, url: str, verdict: str) -> None:
        """Takes a render's verdict, and adds the target if it is new."""
        self._record(url, verdict, None)

    def complete(self, claim: Claim, verdict: str) -> bool:
        """Records a claimed target's verdict. False, with no change, if the claim was lost."""
        return self._record(claim.url, verdict, claim)

    def _key(self, url: str) -> dict[str, Any]:
        runtime = self._runtime()
        origin, host, resource = split_url(url)
        resource = runtime.pages.routes.without_ignored(resource)
        keys = target_keys(runtime.database.site, origin, host, resource)
        return dict(zip(TARGET_COLUMNS, keys, strict=True))

    def _due(
        self,
        connection: Connection,
        query: Select[Any],
        limit: int | None,
        due_by_ms: int | None = None,
    ) -> list[Any]:
        runtime = self._runtime()
        now = runtime.now()
        query = query.where(
            targets.c.site == runtime.database.site,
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
        with self._runtime().database.write() as connection:
            return [
                claim
                for claim in sorted(claims, key=lambda claim: claim.id)
                if connection.execute(changing, {"target": claim.id, "token": claim.token}).rowcount
            ]

    def _record(self, url: str, verdict: str, claim: Claim | None) -> bool:
        check_verdict(verdict)
        runtime, key = self._runtime(), self._key(url)
        now = runtime.now()
        with runtime.database.write() as connection:
            # A walk holds this row while it lists URLs, so a listed target is never deleted.
            connection.execute(_lock_site, {"site": runtime.database.site})
            row = (
                self._claimed(connection, claim) if claim else self._found_or_added(connection, key)
            )
            if row is None:
                return False
            before = Standing(*(getattr(row, column) for column in Standing._fields))
            # Evidence that came during the render is newer than its verdict.
            overtaken = claim is not None and row.reopened_at != claim.reopened_at
            after = after_verdict(runtime.settings.schedule, before, row.listed, verdict, now)
            if after is None:
                connection.execute(delete(targets).where(targets.c.id == row.id))
            else:
                if overtaken and verdict != INDEXABLE:
                    after = after._replace(due_at=now, reopened=True)
                values = {**after._asdict(), "lease_token": 0, "lease_until": 0, "target": row.id}
                connection.execute(_update_by_id, values)
        if metric := suppression_metric(before, verdict, now):
            runtime.metrics.count(*metric)
        if verdict == INDEXABLE:
            # A node that fails here gets a new epoch when it returns.
            with contextlib.suppress(StoreError):
                runtime.purge(url, insist=False)
        return True

    def _claimed(self, connection: Connection, claim: Claim) -> Row[Any] | None:
        held = _with_listed.where(targets.c.id == claim.id, targets.c.lease_token == claim.token)
        return connection.execute(held.with_for_update(of=targets)).first()

    def _found_or_added(self, connection: Connection, key: dict[str, Any]) -> Row[Any]:
        runtime = self._runtime()
        while (row := connection.execute(_lock_by_key, key).first()) is None:
            adding = runtime.database.backend.insert(targets).on_conflict_do_nothing()
            connection.execute(
                adding, {**key, "site": runtime.database.site, "due_at": runtime.now()}
            )
        return row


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
