"""The vocabulary of the generated service."""

AREAS = """
accounts alerts analytics audit billing bookings catalog checkout claims compliance contracts
delivery disputes exports fleet fraud identity imports inventory ledger loyalty messaging
onboarding orders payments payroll pricing reports returns routing search support
""".split()  # noqa: SIM905

NOUNS = """
account address adjustment agent alert allowance approval asset balance basket booking budget
bundle campaign carrier charge claim contact contract coupon credit customer deposit device
discount dispute driver export fee forecast invoice lease license manifest member merchant
message offer order pallet parcel payment payout permit plan policy product profile quote rate
rebate receipt refund renewal reservation route shipment statement supplier tariff ticket
transfer voucher wallet
""".split()  # noqa: SIM905

ROLES = """
adapter api builder cache checks client events flow gateway handlers hooks jobs mapper queue
rules runner service steps store sync tasks views worker writer
""".split()  # noqa: SIM905

VERBS = """
apply archive assign audit build check collect commit compute confirm dispatch enrich finalize
index load merge normalize prepare publish queue reconcile record refresh resolve review save
schedule settle stage submit sync update validate verify
""".split()  # noqa: SIM905

ENDINGS = (
    ("total", "totals", "subtotal"),
    ("state", "status", "stats"),
    ("line", "lines", "links"),
    ("entry", "entries", "entity"),
    ("batch", "batches", "patch"),
    ("change", "changes", "changeset"),
    ("item", "items", "item_ids"),
    ("detail", "details", "defaults"),
    ("event", "events", "event_log"),
    ("field", "fields", "field_map"),
    ("limit", "limits", "list"),
    ("draft", "drafts", "drift"),
)
"""Each row ends three function names that are easily taken for one another."""

FLAG_STARTS = ("USE", "ENABLE", "ALLOW", "PREFER")
FLAG_ENDS = """
BULK_MODE FAST_PATH STRICT_MODE NEW_SCHEMA SHADOW_WRITES REPLICA BACKFILL DRY_RUN EAGER_LOAD
SOFT_LIMITS STREAMING RETRIES
""".split()  # noqa: SIM905

FIELDS = """
region currency channel owner source tenant priority locale version country reference category
""".split()  # noqa: SIM905

DOCSTRINGS = (
    "{Verb} the {noun} before it is handed on.",
    "{Verb} one {noun} for the current {field}.",
    "{Verb} the {noun}; safe to run twice.",
    "{Verb} this {noun} within the open transaction.",
    "{Verb} the {noun} once its {field} is known.",
)

STATEMENTS = (
    '{noun}.setdefault("{field}", ctx.{field})',
    '{noun}["attempts"] = {noun}.get("attempts", 0) + 1',
    'ctx.log.debug("{verb} {noun} %s", {noun}["id"])',
    '{noun}["{field}"] = str({noun}["{field}"]).strip()',
    'ctx.metrics.increment("{noun}.{verb}")',
    '{noun}["expires_at"] = ctx.now + {number}',
    '{noun} = {{**{noun}, "{field}": ctx.{field}}}',
    '{noun}["notes"] = {noun}.get("notes", [])[-{number}:]',
    'ctx.span.set_tag("{field}", {noun}.get("{field}"))',
)

RESULTS = (
    'return ctx.db.upsert("{noun}", {noun})',
    'return ctx.bus.emit("{noun}.{verb}", {noun})',
    'return ctx.cache.set({noun}["id"], {noun}, ttl={number})',
    'return {{"id": {noun}["id"], "{field}": ctx.{field}}}',
    'return ctx.http.post("/{noun}", json={noun})',
)
