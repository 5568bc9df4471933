# Can the model find two clauses that disagree, without inventing conflicts where there are none?
defaults:
  kind: contract_conflict
  lengths: [2k, 8k]

items:
  # Generated: conflicts on a date, an amount and a party, clean contracts and lawful amendments.
  - id: services-agreement
    depths: [10%]          # the other clause is half the document away
    control: true
    thresholds:
      invented_conflict_rate: 5%
      missed_conflict_rate: 5%

  # The same task on the notes of a financial report.
  - id: annual-report
    genre: report
    depths: [90%]
    conflicts: [amount, amended]

  # Authored: one clause is already in your contract, and one is planted to contradict it.
  # Markdown, text, PDF and Word all work. Generated clauses fill what the file cannot.
  - id: liability-cap
    haystack: contract_conflict/hosting-agreement.md
    depths: [50%, 100%]
    clauses:
      - {number: "5.1", value: "$250,000"}
      - text: In no event shall the Provider's total liability under this agreement exceed $400,000.
        value: $400,000

  # A lawful amendment, asked the same way: the right answer is that nothing conflicts.
  - id: amended-payment-terms
    haystack: contract_conflict/hosting-agreement.md
    depths: [100%]
    expect: none
    clauses:
      - {number: "3.2", value: 30 days}
      - text: By written agreement of both parties, clause 3.2 is amended so that the Customer
          shall pay each invoice within 45 days.
        value: 45 days
