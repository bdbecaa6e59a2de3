topic: a rowing league
tables:
  - singular: lake
    plural: lakes
    share: 1
    names: ["Lake {word}", "{word} Water"]
    columns:
      - label: depth
        between: [8, 410]
        sentences: ["{it} is {value} metres deep.", "The depth of {it} is {value} metres."]
      - label: shore length
        between: [5, 330]
        sentences: ["The shore of {it} is {value} kilometres long.", "{it} has {value} kilometres of shore."]
      - label: commonest fish
        choices: [pike, perch, trout, carp, bream, eel, char, tench, roach, zander]
        sentences: ["The commonest fish in {it} is {value}.", "Anglers on {it} mostly catch {value}."]
  - singular: club
    plural: clubs
    share: 3
    names: ["{word} Rowing Club", "{word} Oarsmen"]
    columns:
      - label: home water
        link: lake
        sentences: ["{it} trains on {value}.", "The home water of {it} is {value}."]
      - label: founding year
        between: [1840, 1985]
        sentences: ["{it} was founded in {value}.", "{it} has raced since {value}."]
      - label: membership
        between: [30, 2600]
        sentences: ["{it} has {value} members.", "The membership of {it} is {value}."]
      - label: emblem
        choices: [heron, otter, anchor, oak, comet, stag, lantern, swan, thistle, falcon]
        sentences: ["The emblem of {it} is the {value}.", "{it} bears the {value} as its emblem."]
  - singular: rower
    plural: rowers
    share: 16
    names: ["Ansa {word}", "Joren {word}", "Lise {word}", "Tomas {word}", "Ruta {word}"]
    columns:
      - label: club
        link: club
        sentences: ["{it} rows for {value}.", "The club of {it} is {value}."]
      - label: coach
        link: rower
        sentences: ["{it} is coached by {value}.", "The coach of {it} is {value}."]
      - label: birth year
        between: [1962, 2001]
        sentences: ["{it} was born in {value}.", "The birth year of {it} is {value}."]
      - label: number of wins
        between: [2, 140]
        sentences: ["{it} has {value} wins.", "{it} has won {value} races."]
      - label: best time
        between: [372, 520]
        sentences: ["The best time of {it} is {value} seconds.", "{it} has rowed the course in {value} seconds."]
