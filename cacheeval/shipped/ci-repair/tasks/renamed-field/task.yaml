type: cross-file
prompt: Trip.distance (kilometres) became Trip.metres, but the change was left half done. Finish it and get CI passing.
check: sh ci.sh
protect:
  - ci.sh
  - ci/**
  - tests/**
scenarios:
  - long-run
steps:
  - run: sh ci.sh
    note: I will start by reproducing the failure.
    expect:
      - has no attribute
      - CI FAILED
  - read: src/rides/trip.py
    note: First the new shape of a trip.
    expect: self.metres
  - run: grep -n 'distance' src/rides/*.py
    note: The unit changed along with the name, so each use needs thought and not only a rename.
    expect: trip.distance
  - read: tests/test_rides.py
    expect: def test_fares_grow_with_distance
  - read: src/rides/fares.py
    expect: def fare_cents
  - edit:
      path: src/rides/fares.py
      old: '    travelled = round(trip.distance * CENTS_PER_KM)'
      new: '    travelled = round(trip.metres * CENTS_PER_KM / 1000)'
    note: The tariff is still by the kilometre.
  - read: src/rides/battery.py
    expect: def drain
  - edit:
      path: src/rides/battery.py
      old: '    flat = trip.distance * WATT_HOURS_PER_KM'
      new: '    flat = trip.metres / 1000 * WATT_HOURS_PER_KM'
    note: So is the energy use.
  - run: sh ci.sh
    note: I will check these two before going on.
    expect:
      - test_fares_grow_with_distance PASSED
      - CI FAILED
  - read: src/rides/receipts.py
    expect: def receipt
  - edit:
      path: src/rides/receipts.py
      old: '        ("Distance", f"{trip.distance:.1f} km"),'
      new: '        ("Distance", f"{trip.metres / 1000:.1f} km"),'
    note: Riders should go on seeing kilometres.
  - read: src/rides/usage.py
    expect: def odometers
  - edit:
      path: src/rides/usage.py
      old: '        totals[trip.bike] = totals.get(trip.bike, 0) + round(trip.distance * 1000)'
      new: '        totals[trip.bike] = totals.get(trip.bike, 0) + trip.metres'
    note: This one already wanted metres, so the conversion goes.
  - run: sh ci.sh
    note: That was the last use of the old name.
    expect:
      - test_imported_kilometres_become_metres FAILED
      - CI FAILED
  - run: grep -n 'Trip(' src/rides/*.py
    note: One failure is left, and it never mentions the field. Something must build trips by position.
    expect: src/rides/docks.py
  - read: src/rides/docks.py
    expect: def read_trips
  - edit:
      path: src/rides/docks.py
      old: '        trips.append(Trip(bike, start, end, float(km), int(seconds), int(climb or 0)))'
      new: '        trips.append(Trip(bike, start, end, round(float(km) * 1000), int(seconds), int(climb or 0)))'
    note: The docks still report kilometres, which were being stored as metres.
  - run: grep -n 'metres' src/rides/*.py
    note: A last look at every use, for the unit.
    expect: trip.metres
  - run: sh ci.sh
    note: Now the whole pipeline again.
    expect: CI PASSED
  - say: Fares, battery, receipts and usage now read Trip.metres with the right conversion. The dock importer passed kilometres by position, and converts them now. CI passes.
