"""The page that `serve` and `report` show. Python makes plain data, and the scripts in assets/ draw it.

server, app, guard                  the port, the routes and who may use them
viewer, findings, questions         the live state, and reading a request
catalogue, charts, pixels, frames   the answers on logs
details                             the answers on checkpoints, memory records and data sets
report, pieces, images              a snapshot of those answers inside one file
frontend, packets                   the HTML, and the form in which data reaches it
"""
