# The order service takes up a change as soon as it is saved.
pay_within: 3s
cents:
  teapot: 2400
  kettle: 3900
  mug: 900
