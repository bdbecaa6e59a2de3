topic: coastal shipping
tables:
  - singular: port
    plural: ports
    share: 1
    names: ["Port {word}", "{word} Harbour", "{word} Quay"]
    columns:
      - label: founding year
        between: [1180, 1890]
        sentences: ["{it} was founded in {value}.", "The first quay of {it} dates from {value}."]
      - label: number of berths
        between: [4, 140]
        sentences: ["{it} has {value} berths.", "There are {value} berths at {it}."]
      - label: main export
        choices: [timber, salt, wool, copper, herring, barley, slate, amber, tar, flax, cider, granite]
        sentences: ["The main export of {it} is {value}.", "{it} mostly exports {value}."]
      - label: population
        between: [900, 88000]
        sentences: ["{it} has a population of {value}.", "The last census counted {value} people in {it}."]
  - singular: shipyard
    plural: shipyards
    share: 3
    names: ["{word} Yards", "{word} Slipway", "{word} Marine"]
    columns:
      - label: home port
        link: port
        sentences: ["The home port of {it} is {value}.", "{it} has its home at {value}."]
      - label: opening year
        between: [1790, 1995]
        sentences: ["{it} opened in {value}.", "Work at {it} began in {value}."]
      - label: workforce
        between: [25, 4200]
        sentences: ["{it} has a workforce of {value}.", "{it} employs {value} people."]
      - label: dock length
        between: [60, 480]
        sentences: ["The dock of {it} is {value} metres long.", "{it} has a dock of {value} metres."]
  - singular: ship
    plural: ships
    share: 14
    names: ["MV {word}", "SS {word}", "{word} Star"]
    columns:
      - label: builder
        link: shipyard
        sentences: ["{it} was built by {value}.", "The builder of {it} is {value}."]
      - label: port of registry
        link: port
        sentences: ["{it} is registered at {value}.", "The port of registry of {it} is {value}."]
      - label: launch year
        between: [1996, 2018]
        sentences: ["{it} was launched in {value}.", "The launch of {it} took place in {value}."]
      - label: tonnage
        between: [180, 42000]
        sentences: ["{it} has a tonnage of {value}.", "{it} measures {value} tons."]
      - label: hull colour
        choices: [crimson, navy, ochre, ivory, teal, charcoal, olive, silver, maroon, orange]
        sentences: ["The hull of {it} is {value}.", "{it} is painted {value}."]
