image: localhost/web:lab
network:
  # Lets anyone reach the site, and the site anyone.
  open: false
ingress:
  className: ""
  host: ""
