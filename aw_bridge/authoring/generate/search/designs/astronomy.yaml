topic: an atlas of far planets
tables:
  - singular: observatory
    plural: observatories
    share: 1
    names: ["{word} Observatory", "Mount {word} Station"]
    columns:
      - label: altitude
        between: [400, 5600]
        sentences: ["{it} stands at an altitude of {value} metres.", "{it} lies {value} metres above the sea."]
      - label: opening year
        between: [1850, 1990]
        sentences: ["{it} opened in {value}.", "{it} saw first light in {value}."]
      - label: mirror width
        between: [60, 1100]
        sentences: ["The mirror of {it} is {value} centimetres wide.", "{it} has a mirror of {value} centimetres."]
      - label: staff size
        between: [6, 420]
        sentences: ["{it} has a staff of {value}.", "{it} employs {value} people."]
  - singular: star
    plural: stars
    share: 4
    names: ["{word} Major", "{word} Minor", "Alpha {word}"]
    columns:
      - label: cataloguer
        link: observatory
        sentences: ["{it} was catalogued by {value}.", "The cataloguer of {it} is {value}."]
      - label: distance
        between: [12, 9000]
        sentences: ["{it} is {value} light years away.", "The distance to {it} is {value} light years."]
      - label: temperature
        between: [2600, 31000]
        sentences: ["The temperature of {it} is {value} kelvin.", "{it} burns at {value} kelvin."]
      - label: constellation
        choices: [Anvil, Heron, Lantern, Loom, Otter, Plough, Quill, Sickle, Thistle, Kettle, Oar, Beacon]
        sentences: ["{it} lies in the constellation {value}.", "The constellation of {it} is {value}."]
  - singular: planet
    plural: planets
    share: 15
    names: ["{word}", "{word} Prime"]
    columns:
      - label: host star
        link: star
        sentences: ["{it} orbits {value}.", "The host star of {it} is {value}."]
      - label: discoverer
        link: observatory
        sentences: ["{it} was discovered by {value}.", "The discoverer of {it} is {value}."]
      - label: orbital period
        between: [3, 4800]
        sentences: ["The orbital period of {it} is {value} days.", "One orbit of {it} takes {value} days."]
      - label: radius
        between: [1900, 88000]
        sentences: ["{it} has a radius of {value} kilometres.", "The radius of {it} is {value} kilometres."]
      - label: main gas
        choices: [methane, argon, nitrogen, helium, ammonia, neon, hydrogen, ethane, xenon, oxygen]
        sentences: ["The main gas on {it} is {value}.", "The air of {it} is mostly {value}."]
