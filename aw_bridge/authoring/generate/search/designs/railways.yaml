topic: mountain railways
tables:
  - singular: company
    plural: companies
    share: 1
    names: ["{word} Rail", "{word} Traction"]
    columns:
      - label: founding year
        between: [1835, 1899]
        sentences: ["{it} was founded in {value}.", "{it} has run trains since {value}."]
      - label: fleet size
        between: [6, 380]
        sentences: ["{it} has a fleet of {value} engines.", "{it} owns {value} engines."]
      - label: livery
        choices: [crimson, navy, ochre, ivory, teal, charcoal, olive, silver, maroon, orange]
        sentences: ["The livery of {it} is {value}.", "{it} paints its trains {value}."]
  - singular: line
    plural: lines
    share: 3
    names: ["{word} Line", "{word} Branch"]
    columns:
      - label: operator
        link: company
        sentences: ["{it} is operated by {value}.", "The operator of {it} is {value}."]
      - label: length
        between: [9, 640]
        sentences: ["{it} is {value} kilometres long.", "The length of {it} is {value} kilometres."]
      - label: number of tunnels
        between: [2, 96]
        sentences: ["{it} passes through {value} tunnels.", "There are {value} tunnels on {it}."]
      - label: top speed
        between: [35, 210]
        sentences: ["The top speed on {it} is {value} kilometres an hour.", "Trains on {it} reach {value} kilometres an hour."]
  - singular: station
    plural: stations
    share: 16
    names: ["{word} Halt", "{word} Junction", "{word} Central"]
    columns:
      - label: line
        link: line
        sentences: ["{it} is a stop on {value}.", "The line that serves {it} is {value}."]
      - label: opening year
        between: [1900, 2012]
        sentences: ["{it} opened in {value}.", "The first train called at {it} in {value}."]
      - label: altitude
        between: [120, 3100]
        sentences: ["{it} lies at an altitude of {value} metres.", "{it} is {value} metres above the sea."]
      - label: passenger count
        between: [30, 52000]
        sentences: ["{it} has {value} passengers a day.", "Each day {value} passengers use {it}."]
      - label: roof material
        choices: [slate, copper, thatch, glass, zinc, cedar, clay, steel, lead, turf]
        sentences: ["The roof of {it} is made of {value}.", "{it} has a roof of {value}."]
