# Can the model pull records out of a long text in a form that a program can read?
items:
  # Generated: shipped orders are scattered through prose, among cancelled look-alikes.
  - id: orders
    kind: structured_output
    lengths: [2k, 8k]
    format: [json, markdown, csv]
    control: true          # also without padding: is it the format that fails, or the length?
    thresholds:
      format_error_rate: 0%
      missing_field_rate: 2%
      field_accuracy: 98%
      invented_record_rate: 2%

  # Authored: your own passages, schema and records.
  - id: open-incidents
    kind: structured_output
    lengths: [2k, 8k]
    depths: [10%, 90%]
    spread: 30%            # keep the records near that depth; by default they cover the whole text
    code_fence: true       # the program that reads the reply strips a fence
    schema: structured_output/incident.schema.json
    question: Extract every incident that is still open.
    plant:
      - Incident INC-2041 on the billing service, opened on 3 March 2026 with high severity, is
        still open after an outage of 42 minutes.
      - The search service has an open incident of low severity, INC-2057, raised on 9 March 2026.
      - Nobody has yet resolved INC-2063, a medium-severity incident opened on 11 March 2026 that
        took the login service down for 7 minutes.
      # A look-alike: it reads like the others, but is closed.
      - Incident INC-2047 on the billing service, opened on 5 March 2026 with high severity, was
        closed the next day after an outage of 18 minutes.
    answer:
      - {id: INC-2041, service: billing, severity: high, opened: 2026-03-03, minutes_down: 42}
      - {id: INC-2057, service: search, severity: low, opened: 2026-03-09}
      - {id: INC-2063, service: login, severity: medium, opened: 2026-03-11, minutes_down: 7}
    decoys: [INC-2047]
