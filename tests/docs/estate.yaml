# Whatever the docs' examples name.
defaults: {template: shell, params: {command: "true"}}
calendars:
  WORK: {}
clients:
  ACME: {calendars: {WORK: {}}}
jobs:
  PAYEXT:
    system: PAYROLL
    schedules: [{client: ACME, submit: "22:00", due: "02:00"}]
  PAYCALC:
    system: PAYROLL
    params: {REGION: east}
    requires: [{user: CHECK TOTALS}]
  PAYTAX:
    triggered_by: [{file: /data/inbound/tax-*.csv}]
  GLPOST:
    schedules: [{calendar: WORK, submit: "19:00"}]
  EXTRACT:
    elapsed: 1h
    schedules: [{calendar: WORK, submit: "18:00"}]
    triggers: [{job: BANK, due: "20:00"}]
  BANK: {}
